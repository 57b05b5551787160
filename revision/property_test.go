package revision_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
	"github.com/fnmesh/fnmesh/revision"
)

// A generator draws from few values, so that ties and collisions are common.
type generator struct{ *rand.Rand }

// forAll checks a property on n cases, the same ones on every run.
func forAll(t *testing.T, n int, property func(generator) error) {
	t.Helper()
	for seed := range uint64(n) {
		require.NoError(t, property(generator{rand.New(rand.NewPCG(seed, 0))}), "seed %d", seed)
	}
}

func (g generator) of(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g generator) number() string              { return g.of("0", "1", "2", "10") }
func (g generator) version() string             { return g.number() + "." + g.number() + "." + g.number() }

func (g generator) tag() string {
	if g.IntN(3) == 0 {
		return g.of("latest", "stable", "dev", "newest", "main", "9", "10", "ef5ja", "sha-2e6e262")
	}
	return g.of("v1", "v2", "1.0", "1.1", "01.1", "1.1.0", "v1.1.0", "1.1.1", "2.0.0", "1.1.0.1") +
		g.of("", "", "", "", "", "_b7", "-rc1", "-rc9", "-rc10", "-rc1a", "-rc.1", "-rc01", "-3-gabcdef0", "-rc1-3-gabcdef0", "-3fa9c1e")
}

func (g generator) ref() string {
	if g.IntN(3) == 0 {
		return g.tag()
	}
	return g.of("latest", "stable", "dev", "newest", "v1", "v2", "1.1", "^1", "<1.1.1", "*", "app=a", "rev=v1", "beta", "next")
}

func (g generator) revisions() []revision.Revision {
	revisions := make([]revision.Revision, g.IntN(14))
	for i := range revisions {
		revisions[i] = revision.Revision{
			Tag:       g.tag(),
			Deployed:  epoch.AddDate(0, 0, g.IntN(3)),
			Number:    g.IntN(2),
			Labels:    map[string]string{"app": g.of("a", "b", "c")},
			Candidate: g.IntN(5) == 0,
			Unready:   g.IntN(4) == 0,
			Withdrawn: g.IntN(4) == 0,
		}
	}
	return revisions
}

// aliases draws aliases until they have no cycle.
func (g generator) aliases() aliases {
	for {
		a := aliases{}
		for range g.IntN(4) {
			w := revision.Weights{}
			for range g.IntN(3) {
				w[g.ref()] = float64(g.IntN(2))
			}
			w[g.ref()] = 1
			a[g.of("beta", "next", "stable", "latest", "dev", "newest", "v1")] = w
		}
		if _, err := revision.NewSet(nil, a); err == nil {
			return a
		}
	}
}

func TestOrderIsTotal(t *testing.T) {
	// If every pair agrees with its places in one list, the order is transitive.
	forAll(t, 1000, func(g generator) error {
		all := newSet(t, g.revisions(), nil).All()
		for i, a := range all {
			for j, b := range all {
				if got := revision.Compare(a, b); got != cmp.Compare(i, j) {
					return fmt.Errorf("Compare(%s, %s) = %d in %s", a.Tag, b.Tag, got, tagsOf(all))
				}
			}
		}
		return nil
	})
}

func TestOrderOfInputDoesNotMatter(t *testing.T) {
	forAll(t, 1000, func(g generator) error {
		revisions, a := g.revisions(), g.aliases()
		first := newSet(t, revisions, a)
		g.Shuffle(len(revisions), reflect.Swapper(revisions))
		if second := newSet(t, revisions, a); !reflect.DeepEqual(first.All(), second.All()) {
			return fmt.Errorf("%+v, then %+v", first.All(), second.All())
		}
		return nil
	})
}

func TestOrderAgreesWithSemVer(t *testing.T) {
	// No word has a commit, or numbers of several digits within it: those are
	// the two departures.
	words := strings.Fields("0 1 2 10 999999 alpha beta rc RC rc1 rc2 rc- rca 1a a-b - -1")
	strict := func(g generator, version string) string {
		for i := range g.IntN(4) {
			version += string("-.."[i]) + g.of(words...)
		}
		return version + g.of("", "", "+b7", "+3fa9c1e")
	}
	forAll(t, 20_000, func(g generator) error {
		version := g.version()
		a, b := strict(g, version), strict(g, g.of(version, version, g.version()))
		// Equal precedence shows as a tie, which Number then breaks either way.
		up := revision.Compare(revision.Revision{Tag: a}, revision.Revision{Tag: b, Number: 1})
		down := revision.Compare(revision.Revision{Tag: a, Number: 1}, revision.Revision{Tag: b})
		if got, want := (up+down)/2, semver.MustParse(a).Compare(semver.MustParse(b)); got != want {
			return fmt.Errorf("%s against %s is %d, want %d", a, b, got, want)
		}
		return nil
	})
}

// scanRange is the slow and obvious way to resolve a range over releases.
func scanRange(set *revision.Set, c *semver.Constraints) string {
	for _, r := range slices.Backward(set.All()) {
		if c.Check(semver.MustParse(r.Tag)) {
			return r.Tag
		}
	}
	return "not found"
}

func TestRangesAgreeWithAScan(t *testing.T) {
	need.Time(t)
	term := func(g generator) string {
		return g.of("^", "~", "<", "<=", ">", ">=", "=", "!=") +
			g.of(g.version(), g.number(), g.number()+"."+g.number(), g.number()+".x", g.version()+"-rc1", "*")
	}
	forAll(t, 3000, func(g generator) error {
		var revisions []revision.Revision
		for range g.IntN(40) {
			revisions = append(revisions, revision.Revision{Tag: g.version()})
		}
		ref := term(g) + g.of("", ", "+term(g), " || "+term(g))
		c, err := semver.NewConstraint(ref)
		if err != nil {
			return err
		}
		set := newSet(t, revisions, nil)
		if got, want := leads(set, ref), scanRange(set, c); got != want {
			return fmt.Errorf("%q leads to %s, want %s, in %s", ref, got, want, tagsOf(set.All()))
		}
		return nil
	})
}

func TestPruneMovesNoReference(t *testing.T) {
	const cases = 4000
	dropped := 0
	forAll(t, cases, func(g generator) error {
		a, inUse := g.aliases(), []string{g.ref(), g.ref()}
		before := newSet(t, g.revisions(), a)
		retention := revision.Retention{Last: g.IntN(2), Age: time.Duration(g.IntN(2)), Kinds: []revision.Kind{revision.Kind(g.IntN(5))}}
		plan := before.Prune(retention, epoch.AddDate(0, 0, 2), inUse...)
		dropped += len(plan.Drop)

		verdicts := slices.Concat(plan.Keep, plan.Drop)
		listed := revisionsOf(verdicts)
		slices.SortFunc(listed, revision.Compare)
		if tagsOf(listed) != tagsOf(before.All()) || slices.ContainsFunc(verdicts, func(v revision.Verdict) bool { return v.Reason == "" }) {
			return fmt.Errorf("want each of %s once, with a reason: %+v", tagsOf(before.All()), plan)
		}

		refs := append(inUse, "latest", "stable")
		for name, weights := range a {
			refs = append(refs, name)
			for ref := range weights {
				refs = append(refs, ref)
			}
		}
		after := newSet(t, revisionsOf(plan.Keep), a)
		for _, ref := range refs {
			if was, is := leads(before, ref), leads(after, ref); was != is {
				return fmt.Errorf("dropping %s moves %q from %s to %s", tagsOf(revisionsOf(plan.Drop)), ref, was, is)
			}
		}
		return nil
	})
	if dropped < cases {
		t.Errorf("only %d revisions were dropped: too few to show anything", dropped)
	}
}
