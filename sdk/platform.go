package sdk

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

// watchdogUpstream returns the URL at which of-watchdog expects this process, if
// it started it. A function inherits its watchdog's variables.
func watchdogUpstream() string {
	if os.Getenv("fprocess")+os.Getenv("function_process") == "" {
		return ""
	}
	return cmp.Or(os.Getenv("http_upstream_url"), os.Getenv("upstream_url"))
}

// defaultDrainDelay outlasts the time for which of-watchdog, if there is one,
// goes on forwarding calls after SIGTERM.
func defaultDrainDelay() time.Duration {
	if watchdogUpstream() == "" {
		return 2 * time.Second
	}
	forwarding := 30 * time.Second
	for _, name := range []string{"write_timeout", "healthcheck_interval"} { // the later overrides
		text := os.Getenv(name)
		if _, err := strconv.Atoi(text); err == nil {
			text += "s"
		}
		if d, err := time.ParseDuration(text); err == nil {
			forwarding = d
		}
	}
	return forwarding + time.Second
}

// answerNuclio answers the liveness probe that Nuclio gives each function, if
// this is one, until stop is called.
func answerNuclio() (stop func(), err error) {
	if os.Getenv("NUCLIO_FUNCTION_NAME") == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", ":8082")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /live", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, "OK\n") })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // the probe notices a failure
	return func() { server.Close(); serving.Wait() }, nil
}
