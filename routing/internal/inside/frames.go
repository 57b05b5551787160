package inside

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"net/textproto"

	"github.com/fnmesh/fnmesh/routing/internal/rpc"
)

// The flags of a frame.
const compressed, connectEnd, grpcWebTrailers = 0x01, 0x02, 0x80

// frames passes over the messages of a stream, and keeps the frame that ends it. Each has
// a byte of flags, four of length, and a payload.
type frames struct {
	last byte // the flag of that frame
	text bool // the stream is in base64

	quantum []byte // of base64
	head    []byte
	left    uint32 // of the payload
	flags   byte
	payload []byte
}

func (f *frames) add(p []byte) {
	if !f.text {
		f.addBytes(p)
		return
	}
	// Each flush may end in padding, so the text is not one encoding but many.
	var decoded [3]byte
	for _, c := range p {
		f.quantum = append(f.quantum, c)
		if len(f.quantum) == 4 {
			n, _ := base64.StdEncoding.Decode(decoded[:], f.quantum)
			f.addBytes(decoded[:n])
			f.quantum = f.quantum[:0]
		}
	}
}

func (f *frames) addBytes(p []byte) {
	for len(p) > 0 {
		switch {
		case f.left > 0:
			n := int(min(int64(f.left), int64(len(p))))
			if f.ending() {
				f.payload = append(f.payload, p[:min(n, maxLast-len(f.payload))]...)
			}
			f.left, p = f.left-uint32(n), p[n:]
		case f.ending():
			return
		default:
			f.head, p = append(f.head, p[0]), p[1:]
			if len(f.head) == 5 {
				f.flags, f.left, f.head = f.head[0], binary.BigEndian.Uint32(f.head[1:]), f.head[:0]
			}
		}
	}
}

func (f *frames) ending() bool { return f.flags&f.last != 0 }

// status returns the stream's, as gRPC numbers them. Clients take a stream that stops
// before its last frame for a failure.
func (f *frames) status(whole bool) int {
	if !f.ending() || f.left > 0 {
		if whole {
			return internal
		}
		return 0
	}
	payload := f.payload
	if f.flags&compressed != 0 {
		payload = unzip(payload)
	}
	if f.last == grpcWebTrailers {
		trailers, _ := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(payload), 64)).ReadMIMEHeader() // they end with no empty line
		if len(payload) == maxLast && trailers["Grpc-Status"] == nil && bytes.Contains(bytes.ToLower(payload), []byte("grpc-message")) {
			return unknown // the status lies past a long message
		}
		return GRPCStatus(http.Header(trailers))
	}

	var end struct{ Error *struct{ Code string } }
	if json.Unmarshal(payload, &end) != nil && bytes.HasPrefix(payload, []byte(`{"error":{`)) { // with long details
		return unknown
	}
	if end.Error == nil {
		return 0
	}
	if status, known := rpc.Status(end.Error.Code); known {
		return status
	}
	return unknown
}
