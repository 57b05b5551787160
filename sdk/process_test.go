//go:build unix

package sdk_test

import (
	"debug/buildinfo"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/fnmesh/fnmesh/internal/testkit/race"
)

// TestProcess builds a real function, and runs it as a platform would.
func TestProcess(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "function")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "./testdata/function")
	build.Env = race.Environ()
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	t.Run("links no routing, semver or YAML", func(t *testing.T) {
		info, err := buildinfo.ReadFile(binary)
		if err != nil {
			t.Fatal(err)
		}
		packages, err := exec.Command("go", "list", "-deps", "./testdata/function").Output()
		linked := info.String() + string(packages)
		if err != nil || !strings.Contains(linked, "fnmesh/retry") || !strings.Contains(linked, "dep\tgithub.com/hashicorp/go-retryablehttp") {
			t.Fatalf("not a list of what is linked (%v):\n%s", err, linked)
		}
		if found := regexp.MustCompile(`(?m)fnmesh/(routing|revision)|semver|yaml|xxhash|^testing$`).FindString(linked); found != "" {
			t.Errorf("the function links %s", found)
		}
	})

	t.Run("prints go to the log, and SIGTERM drains", func(t *testing.T) {
		cmd, stdin, log, url := launch(t, binary, "PORT=0")
		if got := send("GET", url, ""); got.body != "result" {
			t.Errorf("got %+v, want only the result", got)
		}
		send("GET", url+"/_/ready", "").want(t, 200, "")

		held := make(chan answer, 1)
		go func() { held <- send("POST", url+"/hold", "") }()
		eventually(t, "the call begin", func() bool { return strings.Contains(log.String(), "holding") })
		if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
			t.Fatal(err)
		}
		eventually(t, "it turn unready", func() bool { return send("GET", url+"/_/ready", "").status == 503 })
		send("GET", url, "").want(t, 200, "result") // from a balancer that has yet to notice
		eventually(t, "the listener close", func() bool { return send("GET", url+"/_/health", "").err != nil })
		stdin.Close()
		(<-held).want(t, 200, "result")
		if err := cmd.Wait(); err != nil {
			t.Errorf("exit: %v\n%s", err, log)
		}
		log.want(t, "printed", "logged", "structured")
	})

	t.Run("listens on the one interface that PORT names", func(t *testing.T) {
		_, _, log, url := launch(t, binary, "PORT=127.0.0.1:0")
		log.want(t, "address=127.0.0.1:")
		send("GET", url, "").want(t, 200, "result")
	})

	t.Run("listens at of-watchdog's upstream", func(t *testing.T) {
		_, _, log, url := launch(t, binary, "fprocess=./function", "upstream_url=http://127.0.0.1:0")
		log.want(t, "address=127.0.0.1:")
		send("GET", url, "").want(t, 200, "result")
	})
}

func launch(t *testing.T, binary string, env ...string) (cmd *exec.Cmd, stdin io.Closer, log *logs, url string) {
	cmd, log = exec.CommandContext(t.Context(), binary), new(logs)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	listening := regexp.MustCompile(`address=.*:(\d+)\n`)
	eventually(t, "it listen", func() bool { return listening.MatchString(log.String()) })
	return cmd, stdin, log, "http://127.0.0.1:" + listening.FindStringSubmatch(log.String())[1]
}
