package sdk_test

import (
	"testing"

	"github.com/fnmesh/fnmesh/internal/testkit/handlerbench"
	"github.com/fnmesh/fnmesh/internal/testkit/race"
)

func BenchmarkHandle(b *testing.B) {
	b.Run("plain", handlerbench.Run(handlerbench.Plain()))
	b.Run("fnmesh", handlerbench.Run(handlerbench.SDK()))
}

// The count is pinned against the plain handler's, since most of both belong
// to encoding/json and change with Go.
func TestHandleAllocations(t *testing.T) {
	if race.Enabled() {
		t.Skip("the race detector makes sync.Pool drop items")
	}
	plain := testing.AllocsPerRun(200, handlerbench.Caller(t, handlerbench.Plain()))
	handle := testing.AllocsPerRun(200, handlerbench.Caller(t, handlerbench.SDK()))
	if handle > plain-2 {
		t.Errorf("Handle makes %v allocations a call, want 2 fewer than the %v of a plain handler", handle, plain)
	}
}
