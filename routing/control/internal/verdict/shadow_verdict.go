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

// A Report is how a [Shadow] stands.
type Report struct {
	Finding Finding
	Why     string
	// Copies counts the calls that were compared, and Skipped those that were not.
	Copies, Skipped int
	Dropped         map[string]int // those, by the reason
	// Unproven says that it is Good only for want of any sign of a difference.
	Unproven bool
	// Paths lists up to 127, the most telling first.
	Paths []Path
}

// A Path is a place in the answers at which a copy has differed.
type Path struct {
	Path  string
	State PathState
	// Canary and Baseline count the copies that differed there, and New the answers in
	// which only the canary had it.
	Canary, Baseline, New int
}

// A PathState says what is made of a path's differences.
type PathState string

// The states of a path.
const (
	PathDiffers  PathState = "differs"  // more on the canary than noise explains
	PathExpected PathState = "expected" // as the plan said that it would
	PathNew      PathState = "new"      // only the canary has it
	PathNoise    PathState = "noise"    // the baseline differs from itself there
)

// Verdict says what the evidence shows so far. It may be called at any time and
// however often, without adding to the risk.
func (s *Shadow) Verdict(now time.Time) Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := Report{Finding: Open, Copies: s.copies, Paths: s.list(), Dropped: maps.Clone(s.skipped)}
	for _, n := range s.skipped {
		r.Skipped += n
	}
	unsafe := slices.ContainsFunc(s.paths, func(p *shadowPath) bool { return !p.safe() && !p.expected })
	suspected := len(s.suspects(suspicionOdds)) > 0 || s.harmful(&s.anywhere, suspicionOdds)

	unsettled := s.unsettled(now)
	lacking := unsafe || !s.anywhere.safe() || len(s.users) < fewestUsers || s.copies < s.settled
	patient := s.criteria.Patience <= 0 || now.Sub(s.began) < s.criteria.Patience && (s.rehearsed.IsZero() || now.Sub(s.rehearsed) < afterRehearsal)

	switch {
	case s.wrongRoute != nil:
		r.Finding, r.Why = Worse, "the canary answers differently to "+s.wrongRoute.describe()+s.accept(s.wrongRoute.paths)
	case s.convicted:
		r.Finding, r.Why = Worse, "the canary answers differently"+r.differences(" at ")+s.accept(r.in(PathDiffers))
	case r.Copies == 0 && r.Skipped == 0 && s.refused > 0:
		r.Why = "nothing could be compared"
	case r.Copies == 0 && r.Skipped == 0:
		r.Why = "there has been no call to copy"
	case r.Copies == 0:
		r.Why = "nothing could be copied and compared: " + s.reasons()
	case now.Before(s.from):
		r.Why = fmt.Sprintf("one incident does not convict, so the canary is judged afresh in %s%s", brief(s.from.Sub(now)), r.differences("; it differed at "))
	case !s.from.IsZero() && len(s.users) == 0: // the evidence was dropped, and none has come since
		r.Why = "nothing has been compared since an incident" + r.differences("; it differed at ")
	case len(unsettled) > 0:
		r.Why = "a difference is unsettled: " + unsettled[0].describe()
	case s.blind == s.copies:
		r.Why = "every body is noise as a whole, so nothing can be judged"
	case suspected || lacking && patient:
		r.Why = fmt.Sprintf("too little evidence, from %d copies", r.Copies)
		if len(s.users) < fewestUsers {
			r.Why += fmt.Sprintf(" and %d of the %d users that it takes", len(s.users), fewestUsers)
		}
		if r.Why += r.differences("; the canary has differed at "); r.Skipped-s.unsampled() > r.Copies {
			r.Why += "; most calls were not compared: " + s.reasons()
		}
	default:
		r.Finding, r.Unproven = Good, lacking
		r.Why = fmt.Sprintf("the canary answers as the baseline does, over %d copies", r.Copies)
		if lacking {
			r.Why = fmt.Sprintf("unproven: no sign of a difference in %d copies by %s", r.Copies, count(len(s.users), "user"))
		}
		r.Why += r.differences("; too few users met a difference at ") +
			r.tell(PathExpected, "; as expected, it differs at ", nil) + r.tell(PathNew, "; it adds ", nil) +
			r.tell(PathNoise, "; the baseline differs from itself at ", nil) + s.unjudged()
	}
	if s.refused > 0 {
		r.Why += fmt.Sprintf("; %d not judged, as %s", s.refused, s.refusal)
	}
	return r
}

func (s *Shadow) list() (paths []Path) {
	for _, p := range s.paths {
		shown := p.Path
		switch {
		case p.Canary+p.Baseline+p.New == 0:
			continue
		case p.expected:
			shown.State = PathExpected
		case p.Canary > 0 && p.Baseline == 0, s.harmful(&p.wager, suspicionOdds*float64(len(s.paths))), slices.Contains(s.guilt, p):
			shown.State = PathDiffers
		case p.Baseline > 0:
			shown.State = PathNoise
		default:
			shown.State = PathNew
		}
		paths = append(paths, shown)
	}
	slices.SortFunc(paths, func(a, b Path) int {
		return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(b.Canary-b.Baseline, a.Canary-a.Baseline), cmp.Compare(a.Path, b.Path))
	})
	return paths
}

func (r *Report) differences(lead string) string {
	return r.tell(PathDiffers, lead, func(p Path) string {
		return fmt.Sprintf(" (%d of %d copies, against the baseline's %d)", p.Canary, r.Copies, p.Baseline)
	})
}

// in returns the paths in a state.
func (r *Report) in(state PathState) (names []string) {
	for _, p := range r.Paths {
		if p.State == state {
			names = append(names, p.Path)
		}
	}
	return names
}

// tell names the first few paths in a state after lead, or returns "" if it has none.
func (r *Report) tell(state PathState, lead string, detail func(Path) string) string {
	var names []string
	for _, p := range r.Paths {
		if p.State == state && detail != nil {
			names = append(names, p.Path+detail(p))
		} else if p.State == state {
			names = append(names, p.Path)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return lead + someOf(names)
}

// unsampled counts the calls that the shadow chose not to copy.
func (s *Shadow) unsampled() int {
	return s.skipped[answers.SkipEnough] + s.skipped[answers.SkipLoad] + s.skipped[answers.SkipCPU]
}

// reasons words the commonest reasons for skipping a call.
func (s *Shadow) reasons() string {
	const most = 3
	reasons := slices.SortedFunc(maps.Keys(s.skipped), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.skipped[b], s.skipped[a]), cmp.Compare(a, b))
	})
	reasons = reasons[:min(len(reasons), most)]
	for i, why := range reasons {
		if reasons[i] = "for 1 call, " + why; s.skipped[why] > 1 {
			reasons[i] = fmt.Sprintf("for %d calls, %s", s.skipped[why], why)
		}
	}
	return strings.Join(reasons, "; ")
}
