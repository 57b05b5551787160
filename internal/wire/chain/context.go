package chain

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Incoming holds the headers of a call to a function that its own calls pass
// on. The time left travels as the context's deadline instead.
type Incoming struct {
	Baggage     []string
	CallID      string
	TraceParent []string
	TraceState  []string
	// Marks is the chain's state, if it has marks and they were believed.
	Marks *State
	// Trail, if set, is told of the function's own calls.
	Trail *Trail
}

// ReadIncoming takes them from r, and makes up a call ID if there is none. An error
// says that the call must be refused for its marks. See [State.Admit].
func ReadIncoming(r *http.Request) (Incoming, error) {
	h := r.Header
	in := Incoming{Baggage: h[Baggage], CallID: IncomingID(h), TraceParent: h[TraceParent], TraceState: h[TraceState]}
	if !MayHaveMarks(in.Baggage) {
		return in, nil
	}
	state := Parse(in.Baggage)
	believed, err := state.Admit(r.Method, time.Now())
	if believed && state.Signature != "" {
		in.Marks = &state
	}
	return in, err
}

// Mirrored reports whether the call is believed to be a copy's. in may be nil.
func (in *Incoming) Mirrored() bool { return in != nil && in.Marks != nil && in.Marks.Mirror }

// IncomingKey is the context key of an *Incoming.
type IncomingKey struct{}

// FromContext returns the call that ctx is serving, or nil.
func FromContext(ctx context.Context) *Incoming {
	in, _ := ctx.Value(IncomingKey{}).(*Incoming)
	return in
}

// PassOn adds the headers to those of an outgoing request. The request's own
// values win, except that its own baggage does not displace the chain's.
func (in *Incoming) PassOn(h http.Header) {
	if own := h[Baggage]; len(in.Baggage) > 0 && (own == nil || Parse(own).Depth == 0) {
		h[Baggage] = append(slices.Clip(in.currentBaggage()), own...)
	}
	if in.CallID != "" && Get(h, CallID) == "" {
		h[CallID] = []string{in.CallID}
	}
	if len(in.TraceParent) > 0 && Get(h, TraceParent) == "" {
		h[TraceParent] = slices.Clip(in.TraceParent)
		if len(in.TraceState) > 0 {
			h[TraceState] = slices.Clip(in.TraceState)
		}
	}
}

// currentBaggage signs the marks again for a handler that outlasts their signature, as
// one with a WebSocket may.
func (in *Incoming) currentBaggage() []string {
	if in.Marks == nil {
		return in.Baggage
	}
	now := time.Now()
	if _, err := readSignature(in.Marks.Signature, now.Add(SignatureLife/2)); err == nil {
		return in.Baggage
	}
	renewed := *in.Marks
	renewed.Sign(now.Add(SignatureLife))
	return []string{renewed.Format(in.Baggage)}
}

// WithoutBaggage is a context in which OpenTelemetry finds no baggage. Its transport
// would replace the header with what it read there, which may be the public's own.
type WithoutBaggage struct{ context.Context }

// Value implements [context.Context].
func (c WithoutBaggage) Value(key any) any {
	if t := reflect.TypeOf(key); t != nil && strings.HasSuffix(t.PkgPath(), "/baggage") { // the key is not exported
		return nil
	}
	return c.Context.Value(key)
}
