package state

import (
	"reflect"
	"slices"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/steer"
)

// maxLooked bounds the users in one function's look.
const maxLooked = 256

// A look is a second look at some of a step's calls. It is saved so that all gateways
// draw alike, but it has no entry in the history.
type look struct {
	Step  uint64     `json:"step"`
	Draws steer.Look `json:"draws"`
	// Judge asked for it at this time. Another may change it only an interval later, lest
	// two leaders undo each other's for ever.
	Judge uint64    `json:"judge"`
	Since time.Time `json:"since"`
}

// look returns the one of the step that the rollout is at, or nil.
func (fn *functionState) look() steer.Look {
	if r := fn.judged(); fn.Look == nil || r == nil || fn.Look.Step != r.stepID() {
		return nil
	}
	return fn.Look.Draws
}

func (d *Draft) setLook(draws steer.Look, judge uint64) {
	users := 0
	draws = slices.DeleteFunc(slices.Clone(draws), func(draw steer.Draw) bool {
		users += len(draw.Users)
		return users > maxLooked
	})
	r, old := d.saved.judged(), d.saved.look()
	switch {
	case len(draws)+len(old) == 0 || reflect.DeepEqual(draws, old):
	case old != nil && d.saved.Look.Judge != judge && d.now.Sub(d.saved.Look.Since) < r.Plan.Interval:
	case len(draws) == 0:
		d.saved.Look, d.doc.amended = nil, true
	default:
		d.saved.Look, d.doc.amended = &look{r.stepID(), draws, judge, d.now}, true
	}
}

// lookAtRelease joins the looks of a release's functions. A chain's side is chosen where
// it enters, before any of their slices is known.
func (in Inputs) lookAtRelease(lead *savedRollout) (joined steer.Look) {
	for _, name := range in.remaining(lead) {
		for _, draw := range in.Document.Functions[name].look() {
			joined = append(joined, steer.Draw{Users: draw.Users})
		}
	}
	return joined
}
