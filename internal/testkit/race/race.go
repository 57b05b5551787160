// Package race tells tests whether they run under the race detector.
package race

import (
	"os"
	"runtime/debug"
	"slices"
)

// Enabled reports whether this program was built with -race.
func Enabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Environ returns an environment in which go builds as this program was built. A test
// that runs go then finds nearly everything compiled, where a second mode would have
// the standard library and each dependency compiled again.
func Environ() []string {
	if !Enabled() {
		return os.Environ()
	}
	return append(os.Environ(), "GOFLAGS=-race "+os.Getenv("GOFLAGS"), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
}
