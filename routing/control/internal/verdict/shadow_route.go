package verdict

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/answers"
)

// maxShadowRoutes bounds the routes that have bets of their own.
const maxShadowRoutes = 128

// A shadowRoute bets, as the shadow does anywhere, on which copy differs at more paths. So
// a route that is wrong is not lost among those that are right.
type shadowRoute struct {
	name string
	// calls counts them all, copies those that were compared, and blind those of them
	// whose body is noise as a whole.
	calls, copies, blind int
	routeEvidence
}

type routeEvidence struct {
	harm wealth
	// heard counts the copies, and leads those in which each side's differed more.
	heard int
	leads [2]int
	// first and last are when the canary's did, and paths where.
	first, last time.Time
	paths       []string
	// users has the first few, and testified when each user last did.
	users     map[uint64]bool
	testified map[uint64]time.Time
}

func (s *Shadow) route(name string) *shadowRoute {
	if s.routes[name] == nil && len(s.routes) >= maxShadowRoutes {
		name = "other routes"
	}
	if s.routes[name] == nil {
		s.routes[name] = &shadowRoute{name: name}
	}
	return s.routes[name]
}

// bet takes a comparison in which the canary's copy has a lead, and differs alone at paths.
// Which copy differs is chance afresh in each call, so where a route's users are few or
// its calls are rehearsed, each may testify once a second.
func (r *shadowRoute) bet(user uint64, lead int, paths []string, rehearsed bool, at time.Time) {
	if r.users == nil {
		r.users, r.testified = map[uint64]bool{}, map[uint64]time.Time{}
	}
	if len(r.users) <= manyOthers {
		r.users[user] = true
	}
	r.heard++
	last, known := r.testified[user]
	if lead == 0 {
		return
	}
	if lead > 0 {
		r.leads[canary]++
		r.first, r.last, r.paths = cmp.Or(r.first, at), at, paths
	} else {
		r.leads[baseline]++
	}
	fresh := !known && len(r.testified) < maxWitnesses || known && (rehearsed || len(r.users) <= manyOthers) && at.Sub(last) >= shortestSkip
	if fresh {
		r.testified[user] = at
		r.harm.bet(float64(cmp.Compare(lead, 0)))
	}
}

func (r *shadowRoute) material(tolerance float64) bool {
	return float64(r.leads[canary]-r.leads[baseline]) >= max(1, float64(r.heard)*tolerance/2)
}

// wrong reports whether the bet has won, by more than one incident.
func (s *Shadow) wrong(r *shadowRoute) bool {
	return r.harm.odds() >= s.odds() && r.material(s.criteria.Tolerance) && r.last.Sub(r.first) >= s.incident()
}

// incident is how long one lasts, at most. A rehearsal has no more calls to wait for.
func (s *Shadow) incident() time.Duration {
	length := max(s.criteria.Interval/20, shortestSkip)
	if !s.rehearsed.IsZero() {
		return min(length, afterRehearsal)
	}
	return length
}

// unsettled returns the routes whose difference has neither convicted nor proved to be
// noise. A lone difference lapses, since its route may never be called again.
func (s *Shadow) unsettled(now time.Time) (routes []*shadowRoute) {
	for _, name := range slices.Sorted(maps.Keys(s.routes)) {
		r := s.routes[name]
		oneUser := len(r.testified) == 1 && len(r.users) > manyOthers
		oneSided := r.leads[baseline] == 0 && 10*r.leads[canary] >= r.heard && (r.leads[canary] > 1 && !s.renamed(r) || now.Sub(r.last) < s.criteria.lapse())
		if r.material(s.criteria.Tolerance) && !oneUser && (oneSided || r.harm.odds() >= suspicionOdds) {
			routes = append(routes, r)
		}
	}
	return routes
}

// renamed reports whether a route had calls only until it got a better name.
func (s *Shadow) renamed(r *shadowRoute) bool {
	for name := range s.routes {
		if r.calls <= few && name != r.name && strings.Contains(r.name, "*") && covers(r.name, name) {
			return true
		}
	}
	return false
}

func (r *shadowRoute) describe() string {
	return fmt.Sprintf("%s at %s (%d of %d copies, against the baseline's %d)",
		cmp.Or(r.name, "a call"), someOf(r.paths), r.leads[canary], r.heard, r.leads[baseline])
}

// unjudged names the routes of which nothing, or next to nothing, was compared.
func (s *Shadow) unjudged() (words string) {
	var unseen, blind []string
	for _, name := range slices.Sorted(maps.Keys(s.routes)) {
		r := s.routes[name]
		switch {
		case name == "" || s.renamed(r):
		case r.copies == 0:
			unseen = append(unseen, name)
		case 2*r.blind > r.copies:
			blind = append(blind, name)
		}
	}
	if len(unseen) > 0 {
		words += "; it never compared " + someOf(unseen)
	}
	if len(blind) > 0 {
		words += "; the bodies of " + someOf(blind) + " are noise as a whole, and not judged"
	}
	return words
}

func someOf(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// accept gives the flags that would accept differences at these paths, as a shell takes them. It does
// not send anybody to a policy's expect, which would excuse every later deploy too.
func (s *Shadow) accept(paths []string) string {
	var flags []string
	for _, path := range paths[:min(len(paths), 5)] {
		flags = append(flags, "-expect '"+strings.ReplaceAll(path, "'", `'\''`)+"'")
	}
	how := "pass "
	if s.criteria.Automatic {
		how = "restore it, and start its rollout with "
	}
	switch {
	case flags == nil:
		return ""
	case slices.Contains(paths, answers.Status):
		return "; it gives another status, or no answer at all"
	case slices.Contains(paths, "*"): // which would accept every field
		return "; the * hides a key that few users have had, so if that is meant, " + how + "-expect and its name"
	}
	return "; if that is meant, " + how + strings.Join(flags, " ")
}
