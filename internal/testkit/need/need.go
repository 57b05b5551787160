// Package need skips a test that lacks what it needs. With $FNMESH_REQUIRE_ALL set, none is skipped.
package need

import (
	"flag"
	"os"
	"os/exec"
	"testing"
)

func all() bool { return os.Getenv("FNMESH_REQUIRE_ALL") != "" }

// Time marks a test that takes long. It runs only if -run asks for it.
func Time(t testing.TB) {
	t.Helper()
	if !all() && flag.Lookup("test.run").Value.String() == "" {
		t.Skip("this test is long: name it with -run, or pass -run . for all")
	}
}

// Program returns the path of one on PATH. install says where to get it.
func Program(t testing.TB, name, install string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lack(t, name+" on PATH ("+install+")")
	}
	return path
}

// Lack ends a test for want of something.
func Lack(t testing.TB, what string) {
	t.Helper()
	if all() {
		t.Fatal("this test needs " + what)
	}
	t.Skip("this test needs " + what)
}
