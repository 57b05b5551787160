// Package account is the one account of each call: what it was, and how it ended for its
// caller, to the end of its body. Verdicts, metrics, traces and the log all read it.
package account

import (
	"net/http"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/answers"
)

// An Account describes one try, or one whole call. routing.Record and routing.Delivery
// are views of it, and document the fields that they share.
type Account struct {
	Call    bool
	Subject Subject
	Result  Result
	// Limit is the key of the limit that the call met, and Cause why the router failed it.
	Limit string
	Cause error

	ID, Link                    uint64
	Depth                       int
	Pending, Unanswered, Stream bool
	Waited                      time.Duration
	Bytes                       int64
	GRPCStatus                  int
	Scores                      map[string]float64
	// Media is the family of a successful answer's media type, if that says anything.
	Media string
	// Flaw names the kind of error, such as "GraphQL", that an answer had in spite of its status.
	Flaw string
	// At is when it was told, if that was by a direct client.
	At time.Time
	// Hasty says that the caller left sooner than the route may take.
	Hasty bool
	// Moot says that it is no evidence, as when it was for an asset of another revision.
	Moot bool
}

// A Subject is what a call is, and what chose its way.
type Subject struct {
	Function, Revision, Method string
	Traits
	Lane, Reason, Origin string
	Digest, CallID       string
	KeyHash              uint64
	// Steer is the ID of the steer that drew the revision at random, or 0.
	Steer    uint64
	Mirrored bool
	// Turn is not 0 if a second look drew the revision again.
	Turn uint32
	// Source is a hash of the client's address. It is 0 unless a steer drew the revision
	// where the chain entered.
	Source uint32
}

// A Result is how a try or a call ended, or how it stands.
type Result struct {
	// Attempts is 0 in a try that found no replica or no room, and so was never sent.
	Attempts int
	Endpoint string
	Outcome  Outcome
	Status   int
	Code     string
	Start    time.Time
	Duration time.Duration
}

// An Outcome is routing.Outcome.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Injected  Outcome = "injected"
	Abandoned Outcome = "abandoned"
	Refused   Outcome = "refused"
	Queued    Outcome = "queued"
)

// Blames reports whether an answer with these statuses is a failure of the function, and not of
// the call.
func Blames(status, grpcStatus int) bool {
	const unknown, deadlineExceeded, resourceExhausted, unimplemented, dataLoss = 2, 4, 8, 12, 15
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		grpcStatus == unknown || grpcStatus == deadlineExceeded || grpcStatus == resourceExhausted || unimplemented <= grpcStatus && grpcStatus <= dataLoss
}

// The keys under limits.
const (
	LimitCalls       = "calls"
	LimitWaiting     = "waiting"
	LimitKeptBytes   = "kept_bytes"
	LimitHeaderBytes = "header_bytes"
	LimitUploadIdle  = "upload_idle"
)

// IsLimit reports whether key is one of those.
func IsLimit(key string) bool {
	return key == LimitCalls || key == LimitWaiting || key == LimitKeptBytes || key == LimitHeaderBytes || key == LimitUploadIdle
}

// A Listener hears of each try and call but a copy's, and also of those that last. It
// must not keep what it is given. It runs under the call's tracker, so it must not wait for that call.
type Listener struct {
	Heard func(*Account)
	// Direct says that it also hears what direct clients report.
	Direct bool
	// Compared may be nil. With no listener that has it, a shadow copies nothing.
	Compared func(function, canary string, user uint64, c answers.Comparison)
}
