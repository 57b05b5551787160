package plan

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// A Field is one that a policy may set.
type Field struct {
	Key string
	// Value is a *bool, *string, *[]string, *float64, *[]float64 or *time.Duration, or
	// else has a text of its own.
	Value any
}

// Fields returns those of p, in the order in which they are written. The others name the
// revisions of one rollout.
func Fields(p *Plan) []Field {
	return []Field{
		{"auto", &p.Auto}, {"steps", &p.Steps}, {"interval", &p.Interval}, {"patience", (*patience)(&p.Patience)},
		{"max_hold", &p.MaxHold}, {"confirm", &p.Confirm}, {"watch", (*watchTime)(&p.Watch)}, {"one_way", &p.OneWay},
		{"fallback", &p.Fallback}, {"lane", &p.Lane}, {"contract", &p.Contract}, {"shadow", &p.Shadow},
		{"rehearse", &p.Rehearse}, {"repeatable", &p.Repeatable}, {"expect", &p.Expect}, {"risk", &p.Risk},
		{"tolerance", &p.Tolerance}, {"max_errors", &p.MaxErrors}, {"slowdown", &p.Slowdown}, {"warmup", &p.Warmup},
		{"ignore", &p.Ignore}, {"score", &p.Score}, {"score_window", &p.ScoreWindow},
	}
}

// Of returns a function's policy, from its own and the configuration's. Either may be nil.
func Of(own, shared *Plan) Plan { return Over(*cmp.Or(own, new(Plan)), shared) }

// Over returns p with what it leaves open taken from a policy, which may be nil. It leaves
// out what would contradict p.
func Over(p Plan, policy *Plan) Plan {
	if policy == nil {
		return p
	}
	rest := *policy
	if slices.Contains(p.Off, "shadow") || slices.Contains(p.Off, "rehearse") && !p.Shadow && !rest.Shadow {
		rest.Rehearse, rest.Repeatable, rest.Expect = false, false, nil
	}
	rest.Fallback, rest.OneWay = rest.Fallback && !p.OneWay, rest.OneWay && !p.Fallback
	rest.Contract = rest.Contract && !slices.Contains(p.Ignore, ContractSignal)
	if p.Contract {
		rest.Ignore = slices.DeleteFunc(slices.Clone(rest.Ignore), func(name string) bool { return name == ContractSignal })
	}
	if len(p.With)+len(p.Rivals) > 0 || p.Within != "" {
		rest.Lane = ""
	}
	theirs := Fields(&rest)
	for i, field := range Fields(&p) {
		if v := reflect.ValueOf(field.Value).Elem(); v.IsZero() && !slices.Contains(p.Off, field.Key) {
			v.Set(reflect.ValueOf(theirs[i].Value).Elem())
		}
	}
	return p
}

// CheckPolicy reports whether every rollout could follow p.
func CheckPolicy(p Plan) error {
	if p.Canary+p.Baseline+p.Within != "" || len(p.Rivals)+len(p.With) > 0 || p.Wait {
		return errors.New("a policy is for every rollout, so it cannot set canary, rivals, baseline, with, within or wait")
	}
	for _, key := range p.Off {
		isSwitch := func(f Field) bool { return f.Key == key && reflect.TypeOf(f.Value) == reflect.TypeFor[*bool]() }
		if !slices.ContainsFunc(Fields(&p), isSwitch) {
			return fmt.Errorf("%.40q is no switch, so it cannot be off", key)
		}
	}
	return p.WithDefaults().Check()
}
