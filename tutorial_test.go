//go:build unix

package fnmesh_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/internal/testkit/race"
)

// prelude makes the tutorial's two downloads take this checkout instead.
const prelude = `set -e
go() {
	case "$*" in
	"install ` + module + `/"*@latest)
		set -- "${2#` + module + `/}"
		GOWORK="$CHECKOUT/go.work" command go install -C "$CHECKOUT" "./${1%@latest}" ;;
	"get "*)
		command go mod edit -replace "` + module + `=$CHECKOUT"
		command go "$@" ;;
	*) command go "$@" ;;
	esac
}
`

// TestTutorial follows docs/tutorial.md in one shell, on other ports. A block after
// "Save this as `NAME`:" is a file, a text block is output of the commands before
// it, and any other block is commands.
func TestTutorial(t *testing.T) {
	need.Time(t)
	if _, err := os.Stat("examples/gateway"); err != nil {
		t.Skip("needs the gateway's module, which only a checkout has")
	}
	need.Program(t, "curl", "on Debian: apt-get install curl")
	page, moved := moveAddresses(t, read(t, "docs/tutorial.md"))
	work, outputs := t.TempDir(), t.TempDir()

	type step struct{ commands, want string }
	var steps []step
	script := prelude
	for _, m := range regexp.MustCompile("(?ms)(?:Save this as `(\\S+)`:\n\n)?^```(\\w*)\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		switch file, language, text := m[1], m[2], m[3]; {
		case file != "":
			script += fmt.Sprintf("cat >%s <<'END'\n%sEND\n", file, text)
		case language == "text":
			steps[len(steps)-1].want = text
		default:
			require.Equal(t, "sh", language, "a block that would not be run:\n%s", text)
			script += fmt.Sprintf("{\n%s} >\"$OUTPUTS/%d\" 2>&1\n", text, len(steps))
			steps = append(steps, step{commands: text})
		}
	}
	require.NotEmpty(t, steps)

	checkout, err := os.Getwd()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	bin := t.TempDir()
	shell := exec.CommandContext(ctx, "sh", "-c", script)
	shell.Dir, shell.SysProcAttr = work, &syscall.SysProcAttr{Setpgid: true}
	shell.Env = append(race.Environ(), "CHECKOUT="+checkout, "OUTPUTS="+outputs,
		"GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"), "GOWORK=off", "GOPROXY=off", "GOSUMDB=off", "no_proxy=*",
		"FNMESH_ADMIN_URL=http://"+moved["127.0.0.1:8082"], "FNMESH_ADMIN_TOKEN=", "XDG_STATE_HOME="+t.TempDir(), "FNMESH_UPDATE_CONTRACTS=")
	require.NoError(t, shell.Start())
	defer func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }() // all that it started
	err = shell.Wait()

	for i, step := range steps {
		got, missing := os.ReadFile(filepath.Join(outputs, strconv.Itoa(i)))
		if missing != nil {
			break // the step before it failed
		}
		t.Logf("\n%s\n%s", step.commands, got)
		assert.Regexp(t, excerpt(step.want), strings.ReplaceAll(string(got), "\r", ""))
	}
	require.NoError(t, err, "the last step above failed")
	for _, address := range moved {
		assert.Eventually(t, func() bool { return free(address) }, time.Minute, 50*time.Millisecond, "the last step left %s serving", address)
	}
}

// excerpt returns a pattern for output that has the given lines in their order. In
// them, "…" stands for any text.
func excerpt(lines string) string {
	pattern := "(?m)"
	for line := range strings.Lines(lines) {
		line = regexp.QuoteMeta(squeeze(line))
		pattern += `^[ \t]*` + strings.NewReplacer(" … ", ".*", "… ", ".*", " …", ".*", "…", ".*", " ", `[ \t]+`).Replace(line) + `$(?s:.*)`
	}
	return pattern
}

// moveAddresses gives each loopback address in a text a free port. The ports are
// below those that the system hands out, since some are bound only much later.
func moveAddresses(t *testing.T, text string) (string, map[string]string) {
	moved, port := map[string]string{}, 20000+rand.IntN(10000)
	return regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllStringFunc(text, func(address string) string {
		for ; moved[address] == ""; port++ {
			require.Less(t, port, 32768, "no port is free")
			if next := "127.0.0.1:" + strconv.Itoa(port); free(next) {
				moved[address] = next
			}
		}
		return moved[address]
	}), moved
}

func free(address string) bool {
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}
