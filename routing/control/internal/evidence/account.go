package evidence

import (
	"net/http"
	"strconv"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
	"github.com/fnmesh/fnmesh/routing/internal/account"
)

// evidenceOf says what the user got from a try, or from the call that began a chain.
func evidenceOf(a *account.Account) verdict.Call {
	c := verdict.Call{
		User: a.Subject.KeyHash, Outer: a.Call, ID: a.ID, Result: resultOf(a),
		Start: a.Result.Start, At: toldAt(a), Waited: a.Waited,
		Traits: a.Subject.Traits, Turn: a.Subject.Turn, Source: a.Subject.Source, Media: a.Media, Bytes: a.Bytes,
	}
	if !a.Call {
		c.ID += uint64(max(a.Result.Attempts, 1)) // the wait for a replica is part of the first try
	}
	if c.Result == verdict.Waiting || c.Result > verdict.Empty && c.Result != verdict.Excused {
		c.Cause = causeOf(a)
		if a.Call {
			c.Cause += " at " + a.Subject.Function
		}
	}
	return c
}

func toldAt(a *account.Account) time.Time {
	if a.At.IsZero() {
		return time.Now()
	}
	return a.At
}

func resultOf(a *account.Account) verdict.Result {
	switch {
	case a.Moot:
		return verdict.Excused
	case a.Pending && a.Stream && a.Bytes > 0:
		return verdict.Streaming
	case a.Pending:
		return verdict.Waiting
	case a.Unanswered && a.Bytes == 0:
		return verdict.Left
	case a.Unanswered:
		return verdict.LeftMidway
	case a.Result.Outcome == account.Failed && (a.Result.Code == chain.CodeUnreachable || a.Result.Code == chain.CodeUnavailable):
		return verdict.Unreachable
	case a.Result.Outcome == account.Failed:
		return verdict.Failed
	case a.Result.Outcome != account.Succeeded:
		return verdict.Excused
	case a.Result.Status >= http.StatusBadRequest, a.GRPCStatus != 0:
		return verdict.Rejected
	case a.Flaw != "":
		return verdict.Flawed
	case a.Result.Status >= http.StatusMultipleChoices && a.Result.Status != http.StatusNotModified:
		return verdict.Redirected
	case a.Result.Status == http.StatusOK && a.Bytes == 0:
		return verdict.Empty
	}
	return verdict.Answered
}

// causeOf words a bad result, with nothing of the user's in it.
func causeOf(a *account.Account) string {
	switch {
	case a.Pending:
		return verdict.StillWaiting + a.Waited.Round(100*time.Millisecond).String()
	case a.Unanswered && a.Result.Status < http.StatusBadRequest:
		return "a body that stalled"
	case a.Unanswered:
		return "no answer in " + a.Waited.Round(time.Millisecond).String()
	case a.Result.Code == chain.CodeBroken && a.Result.Status != http.StatusBadGateway:
		return "a body that broke off"
	case a.Result.Code != "":
		return "status " + strconv.Itoa(a.Result.Status) + " (" + a.Result.Code + ")"
	case a.Flaw != "" && a.Result.Status < http.StatusMultipleChoices:
		return "a " + a.Flaw + " error"
	case a.GRPCStatus != 0:
		return "grpc-status " + strconv.Itoa(a.GRPCStatus)
	}
	return "status " + strconv.Itoa(a.Result.Status)
}
