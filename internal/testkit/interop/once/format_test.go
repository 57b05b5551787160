//go:build linux

package once_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/sdk"
)

// savedCalls are the requests whose answers testdata/table-1.sql holds.
var savedCalls = []struct{ user, target, kind, body, answer string }{
	{"alice", "/", "application/json", `{"cents": 500, "card": "a"}`, `200 {"Charged":500}`},
	{"bob", "/", "application/json", `{"cents": 700, "card": "b"}`, `200 {"Charged":700}`},
	{"carol", "/pay?fast=1", "application/x-www-form-urlencoded", "cents=900&card=c", `200 {"Charged":900}`},
	{"dave", "/", "application/json", `{"cents": 0}`, "402 "},
}

// till answers a call under the key "order-1", and counts its runs.
func till(store *sdk.SQLStore, runs *int) func(user, target, kind, body string) string {
	type charge struct {
		Cents int    `json:"cents"`
		Card  string `json:"card"`
	}
	once := sdk.Once{Store: store, Keep: 100 * 365 * 24 * time.Hour, User: func(r *http.Request) string { return r.Header.Get("X-User") }}
	handler := sdk.Handle(func(_ context.Context, e sdk.Event[charge]) (out struct{ Charged int }, err error) {
		*runs++
		out.Charged = e.Body.Cents
		if out.Charged == 0 {
			err = sdk.Errorf(http.StatusPaymentRequired, "declined")
		}
		return out, err
	}, sdk.WithOnce(once), quiet)
	return func(user, target, kind, body string) string {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, target, strings.NewReader(body))
		r.Header = http.Header{"X-User": {user}, "Content-Type": {kind}, "Idempotency-Key": {"order-1"}}
		handler.ServeHTTP(w, r)
		return fmt.Sprint(w.Code, " ", w.Body)
	}
}

func TestTheFirstTableAlwaysReplays(t *testing.T) {
	dump, err := os.ReadFile("testdata/table-1.sql")
	require.NoError(t, err)
	store, runs := &sdk.SQLStore{DB: open(t, startPostgres(t))}, 0
	_, err = store.DB.Exec(string(dump))
	require.NoError(t, err)
	require.NoError(t, store.CreateTable(t.Context()))

	call := till(store, &runs)
	for _, c := range savedCalls {
		assert.Contains(t, call(c.user, c.target, c.kind, c.body), c.answer)
		assert.Contains(t, call(c.user, c.target, "application/json", `{"cents": 1}`), "422 ")
	}
	assert.Zero(t, runs)
}
