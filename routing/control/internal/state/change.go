package state

import (
	"cmp"
	"slices"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
)

// maxAuthor is the longest name of an author, in bytes.
const maxAuthor = 200

// SetAlias is the change that the controller's method of that name makes.
func SetAlias(function, alias string, to revision.Weights, why string) Change {
	return byCaller(function, ActionAlias, why, func(d *Draft) error {
		return d.setOrClear(Override{Kind: KindAlias, Name: alias, To: to}, len(to) == 0)
	})
}

// SetWeights is the change that the controller's method of that name makes.
func SetWeights(function string, to revision.Weights, why string) Change {
	return byCaller(function, ActionWeights, why, func(d *Draft) error {
		o := Override{Kind: KindWeights, To: to}
		if len(to) == 0 {
			return d.setOrClear(o, true)
		}
		if err := d.mustServeGeneral(); err != nil {
			return err
		}
		r := d.saved.Rollout
		if r.active() && len(r.Release) > 0 {
			return invalid("%s is in the release of %s, and weights would mix its sides: abort that first", function, r.Release[0])
		}
		err := d.setOrClear(o, false)
		if r.active() && r.Plan.Within == "" {
			d.endRollout(Aborted)
		}
		return err
	})
}

// SetFault is the change that the controller's method of that name makes.
func SetFault(function string, fault *routing.Fault, why string) Change {
	return byCaller(function, ActionFault, why, func(d *Draft) error {
		return d.setOrClear(Override{Kind: KindFault, Fault: fault}, fault == nil)
	})
}

// Withdraw is the change that the controller's method of that name makes.
func Withdraw(function, tag, why string) Change {
	return byCaller(function, ActionWithdraw, why, func(d *Draft) error {
		if err := d.mustExist(); err != nil {
			return err
		}
		set := d.view().set
		if _, ok := set.Lookup(tag); !ok {
			return notFound("%s has no revision tagged %q (%s)", d.name, tag, inventory(set))
		}
		d.put(Override{Kind: KindWithdrawn, Name: tag})
		d.say("%s withdrawn", tag)
		if r := d.saved.Rollout; r != nil && r.Phase == Promoted && len(r.Release) > 0 && r.Canary == tag {
			d.say("warning: the rest of its release still serves; to move all back together, roll back the promotion")
		}
		d.abortIfWithdrawn()
		return nil
	})
}

// Restore is the change that the controller's method of that name makes.
func Restore(function, tag, why string) Change {
	return byCaller(function, ActionRestore, why, func(d *Draft) error {
		if !d.remove(slot{KindWithdrawn, tag}) {
			return notFound("%q of %s was not withdrawn at run time", tag, d.name)
		}
		d.say("%s restored", tag)
		if r, _ := d.view().set.Lookup(tag); r.Candidate && d.saved.Deploys != nil && d.saved.Deploys.tried(r) {
			d.say("it is a candidate until you promote it, start its rollout or deploy it again")
		}
		return nil
	})
}

// Promote is the change that the controller's method of that name makes.
func Promote(function, ref, why string) Change {
	return byCaller(function, ActionPromote, why, func(d *Draft) error {
		if err := d.mustExist(); err != nil {
			return err
		}
		r, err := d.resolveOne(d.view().set, ref)
		rollout := d.saved.Rollout
		within := rollout.active() && rollout.Plan.Within != "" && rollout.Canary == r.Tag
		if !within {
			err = cmp.Or(d.mustServeGeneral(), err)
		}
		switch {
		case err != nil:
			return err
		case r.Unready && len(r.Endpoints) == 0:
			return invalid("%s: %s is not ready, so its calls would be answered 503", function, r.Tag)
		}
		d.promote(r.Tag)
		if !within && !d.settled(r.Tag) {
			return invalid("%s: %s would not get the calls, since a rule with no condition puts them all in a lane", function, r.Tag)
		}
		return nil
	})
}

// maxWhy is the longest reason, in bytes.
const maxWhy = 1000

// byCaller returns a caller's change to a function.
func byCaller(function string, action Action, why string, edit func(*Draft) error) Change {
	return func(d *Draft) (Entry, error) {
		d.open(function)
		return d.attempt(action, why, edit)
	}
}

// attempt makes a caller's change to the open function, and records it if it is sound.
func (d *Draft) attempt(action Action, why string, edit func(*Draft) error) (Entry, error) {
	if len(why) > maxWhy {
		return Entry{}, invalid("the reason is %d bytes long, and the limit is %d", len(why), maxWhy)
	}
	if len(d.by) > maxAuthor {
		return Entry{}, invalid("the author's name is %d bytes long, and the limit is %d", len(d.by), maxAuthor)
	}
	if err := edit(d); err != nil {
		return Entry{}, err
	}
	if err := d.check(); err != nil {
		return Entry{}, err
	}
	onlyTheRollout := slices.Contains([]Action{ActionStart, ActionPause, ActionResume, ActionAbort}, action)
	if d.changed() && (!onlyTheRollout || !d.saved.Watch.setAside()) {
		d.endWatch()
	}
	entry := d.record(action, why)

	wayOut := action == ActionWithdraw || action == ActionAbort || action == ActionRollback
	if size := d.doc.changesSize(); size > maxChanges && !wayOut && size > d.in.Document.changesSize() {
		return Entry{}, invalid("run-time changes would pass %d KiB: clear some, or move them to the configuration", maxChanges>>10)
	}
	return entry, nil
}

func (d *Draft) setOrClear(o Override, clearing bool) error {
	if !clearing {
		d.say("%v", o)
		return d.set(o)
	}
	what := string(o.Kind)
	if o.Name != "" {
		what += " " + o.Name
	}
	if !d.remove(o.slot()) {
		return notFound("%s has no run-time %s to clear", d.name, what)
	}
	d.say("%s cleared", what)
	return nil
}

func (d *Draft) promote(tag string) {
	if r := d.saved.Rollout; r.active() {
		r.lead(tag)
	}
	if r := d.saved.Rollout; r.active() && r.Canary == tag && r.Plan.Within != "" {
		r.Phase, r.Since = Promoted, d.now
		d.promoteWithin(r.Rollout)
		return
	}
	set := d.view().set
	// Marks on revisions that have gone would otherwise pile up, one a release.
	d.saved.Overrides = slices.DeleteFunc(d.saved.Overrides, func(o Override) bool {
		_, there := set.Lookup(o.Name)
		return o.Kind == KindPromoted && !there
	})
	if r, _ := set.Lookup(tag); r.Candidate {
		d.put(Override{Kind: KindPromoted, Name: tag})
	}
	d.settle(tag)
	d.say("%s promoted", tag)

	if r := d.saved.Rollout; r.active() && r.Canary == tag {
		r.Phase, r.Since, r.Rivals = Promoted, d.now, nil
	}
	d.endRollout(Aborted)
}
