package loop

import (
	"cmp"
	"crypto/tls"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

// Policy is retry.Policy, which documents it. The two convert to each other,
// so the compiler keeps them alike.
type Policy struct {
	Retries       int
	PerTryTimeout time.Duration
	Backoff       time.Duration
	MaxBackoff    time.Duration
	Idempotent    bool
	On            []int
	Budget        float64
	OnlyListed    bool
	MinBackoff    time.Duration
	WholeResponse bool
}

const (
	defaultBackoff    = 25 * time.Millisecond
	defaultMaxBackoff = 5 * time.Second
	defaultBudget     = 20
)

// A failure is the class of a try's result.
type failure int

const (
	final        failure = iota // a success, or nothing that a retry would mend
	notConnected                // did not run
	turnedAway                  // did not run
	injected                    // did not run, and costs no budget
	uncertain                   // may have run
	listed                      // ran, and the policy lists its status
)

// plan reports whether to try again, and sets the wait before doing so.
func (c *Call) plan() bool {
	class := c.classify()
	c.timedOut = c.timedOut || errors.Is(c.err, TimeoutError{PerTry: true}) || c.resp != nil && c.resp.StatusCode == http.StatusGatewayTimeout
	if c.Standby != nil && c.fallBack(class) {
		return true
	}
	if class == final || c.Once || c.retries() <= 0 {
		return false
	}
	c.Ran = c.Ran || class == uncertain || class == listed

	policy := cmp.Or(c.Policy, &Policy{})
	switch {
	case c.Policy == nil && class != notConnected:
		return false
	case class == uncertain && !c.idempotent():
		return false
	}

	now := time.Now()
	var soon bool
	tries := c.Attempts - c.before
	c.wait, soon = policy.wait(tries, c.resp, now)
	again := tries <= c.retries()
	if again {
		c.NotRetried = c.obstacle(soon, now, func() bool {
			return class == injected || c.Budget.spend(now, cmp.Or(policy.Budget, defaultBudget))
		})
		again = c.NotRetried == ""
	}
	// Reconnecting by default is no policy, and must not veto that of an outer hop.
	c.Spent = !again && c.Policy != nil
	return again
}

// fallBack hands the call to its standby, if the try failed and may be repeated.
func (c *Call) fallBack(class failure) bool {
	failed := class != final
	if c.resp != nil {
		failed = class != injected && (c.resp.StatusCode >= http.StatusInternalServerError || c.resp.StatusCode == http.StatusTooManyRequests || c.grpcStatusIsListed())
	}
	ran := class != notConnected && class != turnedAway
	if !failed || ran && !c.idempotent() || !c.Deadline.IsZero() && time.Until(c.Deadline) <= 0 || !c.Body.rewind(func() bool { return true }) {
		return false
	}
	c.Ran, c.before, c.wait = c.Ran || ran, c.Attempts, 0
	c.Standby.FallBack()
	return true
}

func (c *Call) retries() int {
	if c.Policy == nil {
		return c.Reconnects
	}
	return c.Policy.Retries
}

func (c *Call) classify() failure {
	if c.err != nil {
		switch {
		case c.Request.Context().Err() != nil, c.Body.Err() != nil, errors.Is(c.err, TimeoutError{}):
			return final
		case NotConnected(c.err):
			return notConnected
		}
		return uncertain
	}

	status := c.resp.StatusCode
	isListed := c.Policy != nil && slices.Contains(c.Policy.On, status) || c.grpcStatusIsListed()
	code := chain.Get(c.resp.Header, chain.Error)
	switch {
	case status < 400 && !isListed && code == "", chain.Stopped(c.resp.Header):
		return final
	case code == chain.CodeAborted:
		return injected
	case c.Policy != nil && c.Policy.OnlyListed && !isListed && code == "":
		return final
	case code == chain.CodeUnreachable, code == chain.CodeUnavailable, status == http.StatusTooManyRequests && didNotRun(c.resp.Header):
		return turnedAway
	case isListed:
		return listed
	case c.inProgress():
		return turnedAway
	case status == http.StatusTooManyRequests, status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		return uncertain
	}
	return final
}

// grpcStatusIsListed sees only a failure that came before any message, which is in the header.
func (c *Call) grpcStatusIsListed() bool {
	text := chain.Get(c.resp.Header, "Grpc-Status")
	if text == "" || c.Policy == nil {
		return false
	}
	status, _ := strconv.Atoi(text)
	return 0 < status && status < 100 && slices.Contains(c.Policy.On, status)
}

// didNotRun reports whether a 429 is from one who knows that nothing was done: the SDK,
// or OpenFaaS. Any other server may give one halfway, or pass on its own callee's.
func didNotRun(h http.Header) bool { return h[chain.NotRun] != nil || h["X-Openfaas-Internal"] != nil }

// inProgress reports whether the response says that an earlier try with the same
// key is still running. Not every function adds Retry-After to that 409.
func (c *Call) inProgress() bool {
	return c.resp.StatusCode == http.StatusConflict && chain.Get(c.Request.Header, chain.IdempotencyKey) != "" &&
		(c.timedOut || c.resp.Header["Retry-After"] != nil)
}

// NotConnected reports whether a transport's error came before any of the
// request could be sent.
func NotConnected(err error) bool {
	var op *net.OpError
	if errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect") {
		return true
	}
	var certificate *tls.CertificateVerificationError
	return errors.As(err, &certificate) || errors.Is(err, errUnsent)
}

func (c *Call) idempotent() bool {
	switch c.Request.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return c.Policy != nil && c.Policy.Idempotent || chain.Get(c.Request.Header, chain.IdempotencyKey) != ""
}

// wait returns the pause after a number of tries. It reports false if the
// response asks for a longer one than the policy allows.
func (p *Policy) wait(tries int, resp *http.Response, now time.Time) (time.Duration, bool) {
	base := cmp.Or(max(p.Backoff, 0), defaultBackoff)
	limit := cmp.Or(max(p.MaxBackoff, 0), max(defaultMaxBackoff, base))
	ceiling := limit
	if doublings := tries - 1; base <= limit>>doublings {
		ceiling = base << doublings
	}
	jitter := rand.N(ceiling)

	asked := RetryAfter(resp, now)
	// Jitter on top keeps callers that were told the same time apart.
	return max(p.MinBackoff, 0) + asked + min(jitter, limit-asked), asked <= limit
}

// RetryAfter is 0 where the header is absent, malformed or in the past.
func RetryAfter(resp *http.Response, now time.Time) time.Duration {
	if resp == nil {
		return 0
	}
	text := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	} else if errors.Is(err, strconv.ErrRange) {
		return math.MaxInt64
	}
	if date, err := http.ParseTime(text); err == nil {
		return max(date.Sub(now), 0)
	}
	return 0
}

// obstacle returns what stands in the way of a retry, or takes one from the budget.
func (c *Call) obstacle(soon bool, now time.Time, spend func() bool) string {
	switch {
	case !soon:
		return "retry-after"
	case !c.Deadline.IsZero() && !now.Add(c.wait).Before(c.Deadline):
		return "deadline"
	}
	why := "body"
	if c.Body.rewind(func() bool { why = "budget"; return spend() }) {
		return ""
	}
	return why
}
