package platform_test

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fnmesh/fnmesh/internal/platform"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func deployment(name, image string, age time.Duration, ready bool) platform.Deployment {
	return platform.Deployment{Name: name, Origin: name, Function: "fn", Image: image, Created: epoch.Add(-age), Ready: ready}
}

func TestOneDeploymentStandsForATag(t *testing.T) {
	var log strings.Builder
	catalog := platform.Catalog{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	deployments := []platform.Deployment{
		deployment("older", "fn:v1", 2*time.Hour, true),
		deployment("newer", "fn:v1", time.Hour, true),
		deployment("newest-but-broken", "fn:v1", 0, false),
	}
	for range 2 {
		functions, _ := catalog.Group(deployments, epoch)
		if got := functions["fn"]; len(got) != 1 || got[0].Deployment != "newer" {
			t.Errorf("got %+v", got)
		}
		slices.Reverse(deployments)
	}
	if got := strings.Count(log.String(), "newer is also revision v1 of fn"); got != 2 {
		t.Errorf("want one warning for each of the others, got:\n%s", &log)
	}
}

func TestGraceIsNotInherited(t *testing.T) {
	for name, c := range map[string]struct {
		next  platform.Deployment
		gone  bool // it was missing from a list in between
		grace bool
	}{
		"the same deployment": {next: deployment("a", "fn:v1", time.Hour, false), grace: true},
		"a new tag":           {next: deployment("a", "fn:v2", time.Hour, false)},
		"a namesake":          {next: deployment("a", "fn:v1", 0, false)},
		"one that was gone":   {next: deployment("a", "fn:v1", time.Hour, false), gone: true},
	} {
		var catalog platform.Catalog
		catalog.Group([]platform.Deployment{deployment("a", "fn:v1", time.Hour, true)}, epoch)
		if c.gone {
			catalog.Group(nil, epoch)
		}
		functions, recheck := catalog.Group([]platform.Deployment{c.next}, epoch)
		if unready := functions["fn"][0].Unready; unready == c.grace || recheck.Equal(epoch.Add(platform.Grace)) != c.grace {
			t.Errorf("%s: unready is %t, to be checked again at %v", name, unready, recheck)
		}
	}
}

func TestANameTooLongForARouterIsLeftOut(t *testing.T) {
	long := deployment("long", "fn:v2", time.Hour, true)
	long.Labels = map[string]string{"fnmesh.function": strings.Repeat("a", 254)}
	functions, _ := new(platform.Catalog).Group([]platform.Deployment{long, deployment("fn", "fn:v1", time.Hour, true)}, epoch)
	if len(functions) != 1 {
		t.Errorf("got %v", functions)
	}
}
