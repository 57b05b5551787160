// Package samples finds the third-party files that some tests read in place.
// They are other people's work, so they live outside the repository: in
// $FNMESH_SAMPLES, or else in shared/samples beside the checkout.
package samples

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// Path returns the path of a sample file or folder. Where it is absent the
// test is skipped, or fails if $FNMESH_REQUIRE_ALL is set.
func Path(t testing.TB, elem ...string) string {
	t.Helper()
	root := os.Getenv("FNMESH_SAMPLES")
	if root == "" {
		_, self, _, _ := runtime.Caller(0)
		root = filepath.Join(filepath.Dir(self), "..", "..", "..", "..", "shared", "samples")
	}
	path := filepath.Join(root, filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		need.Lack(t, "the sample "+path+"; set $FNMESH_SAMPLES")
	}
	return path
}
