package tree

import (
	"bytes"
	"regexp"
	"strings"
)

// An Expander fills in the variables in a key or scalar of n.
type Expander func(n Node, text string) string

// WithVariables returns n, such that keys and scalars at or below it are filled in
// by expand. That happens after parsing, so no variable can change the structure
// of the document.
func (n Node) WithVariables(expand Expander) Node {
	src := *n.src
	src.expand = expand
	n.src = &src
	return n
}

// Fill fills in ${NAME} and ${NAME:-default}. One that is unset, and has no
// default, is an error. "$${" is a literal "${".
func (n Node) Fill(text string, lookup func(string) (string, bool)) string {
	return filler{n, lookup}.fill(text, 0)
}

// A filler is [Node.Fill] at work on one node.
type filler struct {
	Node
	lookup func(string) (string, bool)
}

// Escape returns text that reads as s where variables are filled in.
func Escape(s string) string { return strings.ReplaceAll(s, "${", "$${") }

func (n Node) expand(s string) string {
	if n.src.expand == nil {
		return s
	}
	return n.src.expand(n, s)
}

func (n filler) fill(s string, depth int) string {
	if !strings.Contains(s, "${") {
		return s
	}
	var b strings.Builder
	for {
		before, after, found := strings.Cut(s, "${")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		if strings.HasSuffix(before, "$") {
			b.WriteByte('{')
			s = after
			continue
		}
		end := closingBrace(after)
		if end < 0 || depth > 8 {
			n.Errorf("%s has a ${ that is not closed, or is nested too deep; write $${ for the text itself", Quote(s))
			return ""
		}
		b.WriteString(n.variable(after[:end], depth))
		s = after[end+1:]
	}
}

// closingBrace returns the index of the brace that closes one opened just
// before s, or -1.
func closingBrace(s string) int {
	open := 1
	for i := range len(s) {
		switch s[i] {
		case '{':
			open++
		case '}':
			if open--; open == 0 {
				return i
			}
		}
	}
	return -1
}

// variable evaluates what stands between "${" and "}".
func (n filler) variable(expr string, depth int) string {
	rest := strings.TrimLeftFunc(expr, func(r rune) bool {
		return r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	})
	name := strings.TrimSuffix(expr, rest)
	op, orEmpty := strings.CutPrefix(rest, ":")
	hasDefault := strings.HasPrefix(op, "-") || strings.HasPrefix(op, "=")
	if name == "" || rest != "" && !hasDefault {
		n.Errorf("%s is not supported: write ${NAME} or ${NAME:-default}", Quote("${"+expr+"}"))
		return ""
	}
	value, set := n.lookup(name)
	switch {
	case hasDefault && (!set || orEmpty && value == ""):
		return n.fill(op[1:], depth+1)
	case !set:
		n.Errorf("variable %s is not set; set it, or write ${%[1]s:-default}", clip(name))
	}
	return value
}

// In {tag: ${TAG}}, YAML would take the variable's braces for its own. They
// pass through the parser as these private-use characters instead.
// So do the commas of ${NAME,,}.
const maskedOpen, maskedClose, maskedComma = "\uf8f0", "\uf8f1", "\uf8f2"

var (
	lowerCased = regexp.MustCompile(`\$\{\w+,,?\}`)
	unmasker   = strings.NewReplacer(maskedOpen, "{", maskedClose, "}", maskedComma, ",")
)

// maskVariables masks the braces of each ${...} that closes before any space,
// quote or comma, and reports whether it masked any.
func maskVariables(data []byte) ([]byte, bool) {
	if !bytes.Contains(data, []byte("${")) || bytes.ContainsAny(data, maskedOpen+maskedClose+maskedComma) {
		return data, false
	}
	data = lowerCased.ReplaceAllFunc(data, func(variable []byte) []byte {
		return bytes.ReplaceAll(variable, []byte(","), []byte(maskedComma))
	})
	out := make([]byte, 0, len(data))
	for {
		before, after, found := bytes.Cut(data, []byte("${"))
		out = append(out, before...)
		if !found {
			return out, true
		}
		word := after
		if i := bytes.IndexAny(after, " \t\r\n\"',"); i >= 0 {
			word = after[:i]
		}
		// The word may hold several variables, then braces that are YAML's.
		text := "${" + string(word)
		open, lastClose := 0, strings.LastIndexByte(text, '}')
		for i := range len(text) {
			switch c := text[i]; {
			case c == '{' && text[i-1] == '$' && i < lastClose:
				open++
				out = append(out, maskedOpen...)
			case c == '}' && open > 0:
				open--
				out = append(out, maskedClose...)
			default:
				out = append(out, c)
			}
		}
		data = after[len(word):]
	}
}
