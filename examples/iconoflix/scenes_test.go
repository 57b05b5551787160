package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"math"
	"net/http"
	"net/http/cookiejar"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/internal/testkit/samples"
	"github.com/fnmesh/fnmesh/routing/config"
)

func start(t *testing.T) *stage {
	s, err := newStage(context.Background(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// shares gives the chance of each outcome. Any that it leaves out must not occur.
type shares map[string]float64

// check allows 5 standard deviations, and a little more for the skew of rare
// outcomes: faults are drawn at random, so no seed fixes them.
func (want shares) check(t *testing.T, seen tally) {
	t.Helper()
	total := 0.0
	for _, n := range seen {
		total += float64(n)
	}
	for _, row := range rows {
		p, n := want[row.shelf], float64(seen[row.shelf])
		slack := 5 * math.Sqrt(total*p*(1-p))
		if slack > 0 {
			slack += 3
		}
		if total == 0 || math.Abs(n-total*p) > slack {
			t.Errorf("saw %v; want %s to be %.2f%%", seen, row.shelf, 100*p)
		}
	}
}

var (
	canary  = shares{"classics": 0.99, "b-movies": 0.01}
	retried = shares{"classics": 0.99 * 0.9919, "b-movies": 0.01 * 0.9919, failed: 0.0081}
)

func TestScenes(t *testing.T) {
	need.Time(t)
	s := start(t)
	want := [][]shares{
		{{"classics": 0.5, "b-movies": 0.5}},
		{canary},
		{{"b-movies": 1}, canary},
		{{"classics": 0.693, "b-movies": 0.007, failed: 0.3}},
		{retried},
		{{"classics": 1}, {"classics": 1}},
		{{"classics": 1}},
		{{"classics": 1}},
		{nil},
		{nil, {"classics": 1}},
		{nil},
		{{"classics": 1}},
	}
	told := map[int]string{
		6:  "contract: v4 breaks the callers of v1: result [].icons is gone",
		7:  "shadow: the canary answers differently at [].icons",
		8:  "v3 withdrawn",
		9:  "picker: 2.0.0 promoted",
		10: "picker: 1.2.0 promoted",
		11: "v6 withdrawn\nshadow: the canary answers differently at [].icons",
	}
	for i, scene := range scenes {
		t.Run(scene.file, func(t *testing.T) {
			if err := s.load(scene.file); err != nil {
				t.Fatal(err)
			}
			results, err := scene.play(s, t.Context(), 300)
			if err != nil || len(results) != len(want[i]) {
				t.Fatalf("got %v, %v", results, err)
			}
			for j, r := range results {
				if want[i][j] != nil {
					want[i][j].check(t, r.seen)
				}
				assert.Zero(t, r.seen[spoilt], "users met a wrong answer, or a mixed chain")
			}
			assert.Contains(t, strings.Join(results[0].notes, "\n"), told[i])
			// The keys are fixed, so the canary has the same users in every run.
			if scene.file == "2-canary.yml" && results[0].seen["b-movies"] == 0 {
				t.Error("nobody met the canary")
			}
		})
	}
}

// onlyBaggage forwards what a function in another language must, and no more.
type onlyBaggage struct{ next http.RoundTripper }

func (o onlyBaggage) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header = http.Header{"Baggage": r.Header["Baggage"]}
	return o.next.RoundTrip(r)
}

func TestCookieNeedsOnlyBaggage(t *testing.T) {
	s := start(t)
	s.client.Transport = onlyBaggage{s.transport}
	if err := s.load("3-friends.yml"); err != nil {
		t.Fatal(err)
	}
	for cookie, want := range map[string]shares{"theme=dark; movie=bmovie": {"b-movies": 1}, "xmovie=bmovie": canary} {
		seen, err := s.audience(t.Context(), 0, 100, viewers{cookie: cookie})
		if err != nil {
			t.Fatal(err)
		}
		want.check(t, seen)
	}
}

func TestIstioRulesTellTheSameStory(t *testing.T) {
	s := start(t)
	cfg, err := config.Loader{LookupEnv: s.lookUp}.Load("config/app.yml", "config/1-even.yml", samples.Path(t, "iconoflix"))
	if err == nil {
		err = s.controller.Update(cfg)
	}
	if err != nil {
		t.Fatal(err)
	}
	for cookie, want := range map[string]shares{"theme=dark; movie=bmovie": {"b-movies": 0.9919, failed: 0.0081}, "": retried} {
		seen, err := s.audience(t.Context(), 0, 300, viewers{cookie: cookie})
		if err != nil {
			t.Fatal(err)
		}
		want.check(t, seen)
	}
}

func TestPerformDrawsEveryScene(t *testing.T) {
	need.Time(t)
	var out strings.Builder
	if err := run(t.Context(), &out, 8, false); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"1. Both revisions", "2 friends\n     v2 b-movies " + strings.Repeat("█", barWidth) + " 100.0%      2\n", "v3 withdrawn"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}

func TestServePrintsASecretAddressThatWorks(t *testing.T) {
	s := start(t)
	ctx, stop := context.WithCancel(t.Context())
	output, w := io.Pipe()
	done := make(chan error, 1)
	go func() {
		defer w.Close()
		done <- s.serve(ctx, w)
	}()
	defer func() {
		stop()
		_, _ = io.Copy(io.Discard, output)
		if err := <-done; err != nil {
			t.Error(err)
		}
	}()

	var address string
	for lines := bufio.NewScanner(output); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`http://\S+` + secretPath).FindString(lines.Text())
	}
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}
	var round Round
	for try := 0; try < 5 && round.Shelf == ""; try++ { // the served rules fail 0.8% of calls
		resp, err := browser.Get(address)
		if err != nil {
			t.Fatal(err)
		}
		err = json.NewDecoder(resp.Body).Decode(&round)
		resp.Body.Close()
		if err != nil {
			t.Fatal(err)
		}
	}
	if round.Shelf != "b-movies" {
		t.Errorf("a friend got %+v", round)
	}
	page, err := browser.Get(s.urls["ADMIN"])
	if assert.NoError(t, err) {
		page.Body.Close()
		assert.Contains(t, page.Header.Get("Content-Type"), "text/html")
	}
}
