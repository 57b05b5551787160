package verdict

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/answers"
)

const (
	// maxPaths bounds the paths that have bets of their own, and maxReasons the
	// reasons for skipping a call that are told apart.
	maxPaths, maxReasons = 127, 16
	// fewestUsers must have had calls compared for a canary to pass. Beyond their first
	// few calls, none gives more than such a part of the evidence for that.
	fewestUsers, firstCalls = 50, 4
	// settling is how many copies must follow one that was held back to learn names,
	// which may have been a wrong one.
	settling = 100
	// afterRehearsal is the patience that is left once the kept calls have been compared.
	afterRehearsal = 15 * time.Second
)

// A Shadow judges a canary by its answers to copies of real calls. It is safe for
// concurrent use.
//
// For each path it bets on x = [the canary's copy differs there] - [the baseline's
// does]. If the revisions are alike, x is as likely -1 as 1, however noisy the path.
type Shadow struct {
	criteria Criteria
	expect   *regexp.Regexp // nil if nothing is expected

	mu sync.Mutex
	// paths begins with the status.
	paths []*shadowPath
	index map[string]int
	// anywhere bets on which copy differs at more paths. It finds a fault that is
	// spread over many, as over the keys of a map.
	anywhere wager
	// spotless is the wager of each path that has not been seen yet.
	spotless wager
	users    map[uint64]*witness
	entered  int // calls, in the bets for safety

	copies, settled int // settled is the count of copies from which it may pass
	skipped         map[string]int
	refused         int       // copies that were not judged, for a call of theirs was refused
	refusal         string    // the first of those, in words
	from            time.Time // the end of the skip after an incident; zero before one
	guilt           []*shadowPath
	convicted       bool

	routes     map[string]*shadowRoute
	wrongRoute *shadowRoute // if that is what convicted
	began      time.Time    // with the first call
	rehearsed  time.Time    // when the last gateway had replayed its kept calls
	blind      int          // copies
}

type shadowPath struct {
	Path
	expected bool
	wager
}

// A wager has the two bets on one x.
type wager struct {
	harm, safety wealth
	// calls counts those that were compared, differing the differences on either
	// side, and excess sums x.
	calls, differing, excess float64
}

// safe can turn false again, so that a path which begins to differ holds the canary.
func (w *wager) safe() bool { return w.safety.odds() >= safetyOdds }

// A witness is a user whose calls were copied.
type witness struct {
	entered int
	// testified has a bit for each bet for harm that they have entered.
	testified [(maxPaths + 1) / 64]uint64
}

// NewShadow returns a shadow with no evidence. A difference at one of the expected
// paths, or under it, is no fault; a * in one stands for any key. Of the criteria it
// reads Risk, Tolerance, Interval and Patience.
func NewShadow(c Criteria, expect []string) *Shadow {
	s := &Shadow{criteria: c, expect: covering(expect), index: map[string]int{}, users: map[uint64]*witness{}, skipped: map[string]int{}, routes: map[string]*shadowRoute{}}
	s.path(answers.Status)
	return s
}

// covering matches the paths, and what is under them.
func covering(paths []string) *regexp.Regexp {
	if len(paths) == 0 {
		return nil
	}
	var patterns []string
	for _, path := range paths {
		pattern := regexp.QuoteMeta(strings.ToValidUTF8(path, "?"))
		patterns = append(patterns, strings.ReplaceAll(pattern, `\*`, `("(\\.|[^"\\])*"|[^.\[ "]+)`))
	}
	return regexp.MustCompile(`^(` + strings.Join(patterns, "|") + `)($|[.\[ ])`)
}

func (s *Shadow) expects(path string) bool {
	return s.expect != nil && (s.expect.MatchString(path) || path != answers.Status && !strings.HasPrefix(path, answers.Headers) && s.expect.MatchString(answers.Body))
}

// path returns what is kept of a path, or nil if there is no room for it.
func (s *Shadow) path(name string) *shadowPath {
	if i, known := s.index[name]; known {
		return s.paths[i]
	}
	if len(s.paths) == maxPaths || len(name) > answers.MaxPathBytes {
		return nil
	}
	p := &shadowPath{Path: Path{Path: name}, expected: s.expects(name), wager: s.spotless}
	s.index[name], s.paths = len(s.paths), append(s.paths, p)
	return p
}

// Observe adds the comparison of one of a user's calls to the evidence.
func (s *Shadow) Observe(user uint64, c answers.Comparison, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.convicted {
		return
	}
	s.began = cmp.Or(s.began, at)
	if c.Last {
		s.rehearsed = at
		return
	}
	route := s.route(c.Route)
	route.calls++
	if c.Refused {
		s.refused++
		s.refusal = cmp.Or(s.refusal, fmt.Sprintf("%.500s", c.Skipped))
		return
	}
	if why := c.Skipped; why != "" {
		if why == answers.ErrLearning.Error() {
			s.settled = s.copies + settling
			// Whatever name it gets, the difference is the route's.
			route.copies++
			route.bet(user, len(s.unexpected(c.Differs))-len(s.unexpected(c.Noise)), s.alone(c), c.Rehearsed, at)
		}
		if len(why) > answers.MaxPathBytes || s.skipped[why] == 0 && len(s.skipped) >= maxReasons {
			why = "other reasons"
		}
		s.skipped[why]++
		return
	}

	s.copies++
	route.copies++
	if c.Blind {
		s.blind++
		route.blind++
	}
	var differs, noise [maxPaths]bool
	var lead int // of the canary's copy, in paths that are not expected
	count := func(names []string, sign int, note func(p *shadowPath, i int)) {
		for _, name := range names[:min(len(names), answers.MaxPaths)] {
			p := s.path(name)
			if p != nil {
				note(p, s.index[name])
			}
			if p != nil && !p.expected || p == nil && !s.expects(name) {
				lead += sign
			}
		}
	}
	count(c.Differs, 1, func(p *shadowPath, i int) { p.Canary, differs[i] = p.Canary+1, true })
	count(c.Noise, -1, func(p *shadowPath, i int) { p.Baseline, noise[i] = p.Baseline+1, true })
	count(c.New, 0, func(p *shadowPath, _ int) { p.New++ })
	if !at.Before(s.from) {
		s.bet(s.witness(user), &differs, &noise, lead)
		route.bet(user, lead, s.alone(c), c.Rehearsed, at)
		if s.weigh(at); !s.convicted && s.wrong(route) {
			s.convicted, s.wrongRoute = true, route
		}
	}
}

func (s *Shadow) unexpected(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), s.expects)
}

// alone returns the first few paths at which only the canary differs, and was not to.
func (s *Shadow) alone(c answers.Comparison) []string {
	paths := slices.DeleteFunc(s.unexpected(c.Differs), func(path string) bool { return slices.Contains(c.Noise, path) })
	return paths[:min(len(paths), 8)]
}

func (s *Shadow) witness(user uint64) *witness {
	if s.users[user] == nil {
		if len(s.users) >= maxUsers {
			clear(s.users) // among so many, one who testifies again matters little
		}
		s.users[user] = new(witness)
	}
	return s.users[user]
}

func (s *Shadow) bet(u *witness, differs, noise *[maxPaths]bool, lead int) {
	counts := u.entered < firstCalls+s.entered/fewestUsers
	if counts {
		u.entered++
		s.entered++
	}
	enter := func(w *wager, bit int, canary, baseline bool) {
		x := indicator(canary) - indicator(baseline)
		if counts {
			m := w.differing / (2*w.calls + 1)
			w.safety.bet(allowed(s.criteria.Tolerance, m) - x)
		}
		w.calls, w.differing, w.excess = w.calls+1, w.differing+indicator(canary)+indicator(baseline), w.excess+x
		// A user enters once, with their first call in which only one copy differs.
		if word, mask := &u.testified[bit/64], uint64(1)<<(bit%64); x != 0 && *word&mask == 0 {
			*word |= mask
			w.harm.bet(x)
		}
	}
	enter(&s.paths[0].wager, 0, differs[0], noise[0])
	if noise[0] || differs[0] && !s.paths[0].expected {
		return // the bodies were not compared
	}
	for i := 1; i < len(s.paths); i++ {
		enter(&s.paths[i].wager, i, differs[i], noise[i])
	}
	enter(&s.anywhere, maxPaths, lead > 0, lead < 0)
	enter(&s.spotless, 0, false, false)
}

func indicator(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// harmful reports whether a bet for harm has reached the odds, by a difference that is
// common enough to matter.
func (s *Shadow) harmful(w *wager, odds float64) bool {
	return w.harm.odds() >= odds && w.excess >= w.calls*s.criteria.Tolerance/2
}

func (s *Shadow) suspects(odds float64) []*shadowPath {
	return slices.DeleteFunc(slices.Clone(s.paths), func(p *shadowPath) bool { return p.expected || !s.harmful(&p.wager, odds) })
}

// weigh convicts if a bet has won. A pause or a killed replica fails many copies at
// once, so the status takes two findings with a skip between them, as in a [Trial].
// Such an incident writes no wrong field, and for those one finding is enough.
func (s *Shadow) weigh(now time.Time) {
	if status := s.paths[0]; s.from.IsZero() && !status.expected && s.harmful(&status.wager, suspicionOdds) {
		s.from = now.Add(s.incident())
		s.anywhere, s.spotless, s.entered = wager{}, wager{}, 0
		clear(s.users)
		for _, p := range s.paths {
			p.wager = wager{}
		}
		for _, r := range s.routes {
			r.routeEvidence = routeEvidence{}
		}
		return
	}
	odds := s.odds()
	if s.guilt = s.suspects(odds); len(s.guilt) > 0 || s.harmful(&s.anywhere, odds) {
		s.convicted = true
	}
}

// odds share the risk among all the bets that there can be.
func (s *Shadow) odds() float64 { return (maxPaths + 1 + maxShadowRoutes + 1) / s.criteria.Risk }
