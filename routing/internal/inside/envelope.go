package inside

import "bytes"

// An envelope follows the outermost keys of a JSON answer, or of each answer in a batch.
// It gives up at the first key that neither GraphQL nor JSON-RPC has there, as most JSON
// does within a few bytes. A decoder would have to hold the whole body.
type envelope struct {
	done  bool
	read  int
	depth int
	batch bool

	inString, escaped bool
	text              [len(unknownQueryCode) + 1]byte // the start of the last string
	length            int

	awaited          member
	errors           int  // the lists of them that count
	counted          bool // the last list does
	rpcError, hasRPC bool
}

// With these a GraphQL server asks for the text of a query that it does not know by its hash, as a
// new replica does of each.
const unknownQueryMessage, unknownQueryCode = "PersistedQueryNotFound", "PERSISTED_QUERY_NOT_FOUND"

// A member is what the next byte that is not white space belongs to.
type member uint8

const (
	other      member = iota
	errorList         // GraphQL's "errors"
	firstError        // within that list
	rpcError          // JSON-RPC's "error"
)

func (e *envelope) add(p []byte) {
	for i := 0; i < len(p) && !e.done; i++ {
		switch c := p[i]; {
		case e.inString:
			e.addToString(c)
		case c > ' ':
			e.addToken(c)
		}
	}
	e.read += len(p)
	e.done = e.done || e.read > maxRead
}

func (e *envelope) addToString(c byte) {
	if c == '"' && !e.escaped {
		e.inString = false
		if text := e.text[:e.length]; e.counted && (string(text) == unknownQueryMessage || string(text) == unknownQueryCode) {
			e.errors, e.counted = e.errors-1, false
		}
		return
	}
	e.escaped = c == '\\' && !e.escaped
	if e.length < len(e.text) {
		e.text[e.length] = c
		e.length++
	}
}

func (e *envelope) addToken(c byte) {
	awaited := e.awaited
	e.awaited = other
	switch {
	case awaited == errorList && c == '[':
		e.awaited = firstError
	case awaited == firstError && c == '{':
		e.errors, e.counted = e.errors+1, true
	case awaited == rpcError && c == '{':
		e.rpcError = true
	}

	switch c {
	case '"':
		e.inString, e.length = true, 0
	case '{', '[':
		e.batch = e.batch || e.depth == 0 && c == '['
		e.depth++
	case '}', ']':
		e.depth--
	case ':':
		if e.depth == 1 || e.depth == 2 && e.batch {
			e.addKey()
		}
	}
}

func (e *envelope) addKey() {
	e.counted = false
	switch string(e.text[:e.length]) {
	case "errors":
		e.awaited = errorList
	case "error":
		e.awaited = rpcError
	case "jsonrpc":
		e.hasRPC = true
	case "data", "extensions", "id", "result":
	default:
		*e = envelope{done: true}
	}
}

// AsksForQuery reports whether an answer is such a request.
func AsksForQuery(body []byte) bool {
	return bytes.Contains(body, []byte(`"`+unknownQueryMessage+`"`)) || bytes.Contains(body, []byte(`"`+unknownQueryCode+`"`))
}

// failed returns the protocol by which the answer tells of an error, or "".
func (e *envelope) failed() string {
	switch {
	case e.hasRPC && e.rpcError:
		return "JSON-RPC"
	case e.errors > 0:
		return "GraphQL"
	}
	return ""
}
