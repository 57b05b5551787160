package control

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/routing/control/internal/verdict"
)

// A judgement is all that the evidence shows of a step. The leader tells its own to its
// peers, so the fields are exported.
type judgement struct {
	// Verdict is on the whole step, with the figures of the first canary.
	verdict.Verdict
	// Losers are the canaries that must go, and Winner the one to promote.
	Losers []loser
	Winner string
	Copies int
	Paths  []PathStatus
	Scores []ScoreStatus
	Peers  int // whose evidence it includes
}

type loser struct {
	Tag, Why string
	Harmful  bool // and not merely beaten
}

// worsen takes on another finding, if that is further from passing.
func (j *judgement) worsen(f verdict.Finding, why string) bool {
	worse := f == verdict.Worse && j.Finding != verdict.Worse || f == verdict.Open && j.Finding == verdict.Good
	if worse {
		j.Finding, j.Why = f, why
	}
	return worse
}

// judge returns what the evidence here shows of one function.
func (t *trial) judge(now time.Time) (j judgement) {
	if t.shadow != nil {
		j = t.judgeShadow(now)
	} else {
		j = t.judgeCanaries(now)
	}
	if err := t.opinion.result(); errors.Is(err, ErrWorse) {
		j.worsen(verdict.Worse, fmt.Sprintf("check: %.500s", err))
	} else if err != nil {
		j.worsen(verdict.Open, fmt.Sprintf("check: %.500s", err))
	}
	return j
}

func (t *trial) judgeShadow(now time.Time) (j judgement) {
	report := t.shadow.Verdict(now)
	j.Finding, j.Why, j.Copies = report.Finding, stageShadow+": "+report.Why, report.Copies
	for _, p := range report.Paths {
		j.Paths = append(j.Paths, PathStatus{p.Path, string(p.State), p.Canary, p.Baseline, p.New})
	}
	return j
}

func (t *trial) judgeCanaries(now time.Time) (j judgement) {
	r := &t.rollout
	var ranking verdict.Ranking
	if t.contest != nil {
		for i, tag := range t.entrants[1:] {
			if !slices.Contains(r.canaries(), tag) {
				t.contest.Drop(1 + i)
			}
		}
		ranking = t.contest.Verdict(now)
		for i, s := range ranking.Revisions {
			j.Scores = append(j.Scores, ScoreStatus{t.entrants[i], s.Users, s.Mean, s.Low, s.High, s.Beaten || s.Dropped})
		}
		if ranking.Finding == verdict.Good {
			j.Winner = t.entrants[ranking.Winner]
		}
	}

	last := r.Step == len(r.Plan.Steps)-1
	for i, tag := range r.canaries() {
		v, beaten := t.arms[tag].Verdict(now), ""
		if t.contest != nil {
			if s := ranking.Revisions[slices.Index(t.entrants, tag)]; s.Beaten {
				beaten = "score " + r.Plan.Score + ": " + s.Why
			}
		}
		if len(r.Plan.Rivals) > 0 {
			v.Why = tag + ": " + v.Why
		}
		if i == 0 {
			j.Verdict = v
			j.Finding = verdict.Good
		}
		switch {
		case v.Finding == verdict.Worse:
			j.Losers = append(j.Losers, loser{tag, v.Why, true})
		case beaten != "":
			j.Losers = append(j.Losers, loser{tag, beaten, false})
		case !last || j.Winner == "" || j.Winner == tag:
			j.worsen(v.Finding, v.Why)
		}
	}

	words := "score " + r.Plan.Score + ": " + ranking.Why
	switch n := len(j.Losers); {
	case n == len(r.canaries()):
		j.Finding, j.Why = verdict.Worse, j.Losers[n-1].Why
	case n > 0:
		j.Finding, j.Why = verdict.Open, j.Losers[0].Why
	case t.contest == nil, len(r.Plan.Rivals) > 0 && !last: // a winner is needed only at the end
	case len(r.Plan.Rivals) > 0 && j.Finding == verdict.Good && j.Winner != "":
		j.Why = j.Winner + " is " + whyWon + ": " + words
	case len(r.Plan.Rivals) > 0 && j.Winner == "":
		j.Finding, j.Why = verdict.Open, words
	case !j.worsen(ranking.Finding, words):
		j.Why += "; " + words
	}
	if t.contest != nil {
		j.addScoreSignal(ranking, slices.Index(t.entrants, r.Canary), r.Plan.Score)
	}
	return j
}

func (j *judgement) addScoreSignal(ranking verdict.Ranking, canary int, score string) {
	j.Signals = append(j.Signals, verdict.Signal{
		Name: "score", Finding: ranking.Finding, Harm: "missed the score " + score, Lacking: ranking.Lacking,
		Canary: 1 - ranking.Revisions[canary].Mean, Baseline: 1 - ranking.Revisions[0].Mean,
	})
}

// judgeEach returns the judgement of each function: the leader's, if it tells it, and
// otherwise this controller's own.
func (c *Controller) judgeEach(trials map[string]*trial, now time.Time) map[string]judgement {
	c.catchUp()
	leads, each := c.leader(), make(map[string]judgement, len(trials))
	for name, t := range trials {
		j, told := c.pool.heard(t, now)
		if leads || !told {
			j = t.judge(now)
			j.Peers = c.pool.covered(now)
		}
		each[name] = j
	}
	return each
}

// ofRollout returns the judgement of a trial's whole rollout. That of a release is the
// worst of those of its functions, with this one's figures.
func (in inputs) ofRollout(t *trial, each map[string]judgement) judgement {
	j, blamed := each[t.function], t.function
	for _, name := range t.rollout.Release {
		if j.worsen(each[name].Finding, each[name].Why) {
			blamed = name
		}
	}
	if j.Why = about(blamed, t.rollout, j.Why); t.held != nil && j.Finding != verdict.Worse {
		j.Finding, j.Why = verdict.Open, t.held.Error()
	}
	if why := in.condemned[condemnation{t.rollout.ID, ""}]; why != "" {
		j.Finding, j.Why = verdict.Worse, why
	}
	return j
}

// about says which function of a release some words are about.
func about(function string, r Rollout, words string) string {
	if len(r.Release) == 0 {
		return words
	}
	return function + ": " + words
}
