package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/strictjson"
)

const (
	// format is the latest version of the saved state. A reader refuses a later one,
	// and any field that it does not know, rather than drop it at the next write. So
	// any addition needs a new format.
	format = 3

	// MaxHistory is the most entries kept, besides the news that a receiver lacks.
	MaxHistory = 200
	// maxState is the most bytes saved: half of what a ConfigMap holds.
	maxState = 512 << 10
	// maxChanges is how much of that callers may fill with overrides and
	// rollouts. The rest is for history, and for withdrawing a bad revision.
	maxChanges = 384 << 10
	// maxID keeps IDs within an int everywhere.
	maxID = 1<<31 - 2
)

// A Document is what is in the store. Once adopted, it is never changed.
type Document struct {
	Format    int                       `json:"format"`
	LastID    int                       `json:"last_id"`
	Functions map[string]*functionState `json:"functions"`
	History   []Entry                   `json:"history"` // oldest first
	// Notified has, by receiver, the last entry that it has been told of.
	Notified map[string]int `json:"notified,omitempty"`

	amended bool // by a change that has no entry
}

// Differs reports whether a change has made st of an earlier document.
func (st *Document) Differs(from *Document) bool { return st.amended || st.LastID != from.LastID }

type functionState struct {
	Overrides []Override    `json:"overrides,omitempty"` // sorted by slot
	Rollout   *savedRollout `json:"rollout,omitempty"`   // the latest, even if it is over
	Watch     *watch        `json:"watch,omitempty"`
	Look      *look         `json:"look,omitempty"`
	Deploys   *ledger       `json:"deploys,omitempty"`
	// Sides has, by tag, the revisions that one was beside when a release left them behind.
	Sides map[string]map[string]string `json:"sides,omitempty"`
	// Served has, by tag and to the hour, when a discovered revision last had a call.
	Served map[string]time.Time `json:"served,omitempty"`
}

// with returns what a function would be with these overrides, and no rollout.
func (fn *functionState) with(overrides []Override) *functionState {
	return &functionState{Overrides: overrides, Deploys: fn.Deploys}
}

// Decode reads a document of any format. No bytes are an empty one.
func Decode(data []byte) (*Document, error) {
	st := &Document{Format: format}
	if len(data) > 0 {
		var header struct{ Format int }
		switch err := json.Unmarshal(data, &header); {
		case err != nil:
			return nil, fmt.Errorf("it is corrupt: %w", err)
		case header.Format > format:
			return nil, fmt.Errorf("it is of format %d, and this version reads only up to %d", header.Format, format)
		case header.Format < 1:
			return nil, errors.New("it has no format number, so it is not a saved state")
		}
		err := strictjson.Unmarshal(data, st)
		if err == nil {
			err = st.validate()
		}
		if err != nil {
			return nil, fmt.Errorf("it is corrupt: %w", err)
		}
		st.migrate()
	}
	if st.Functions == nil {
		st.Functions = make(map[string]*functionState)
	}
	return st, nil
}

// validate checks all that the rest of the package takes for granted.
func (st *Document) validate() error {
	for name, fn := range st.Functions {
		if err := fn.validate(); err != nil {
			return fmt.Errorf("function %q: %w", name, err)
		}
	}
	last := 0
	for _, entry := range st.History {
		if entry.ID <= last {
			return fmt.Errorf("entry %d is out of order", entry.ID)
		}
		last = entry.ID
		if err := entry.validate(); err != nil {
			return fmt.Errorf("entry %d: %w", entry.ID, err)
		}
	}
	if st.LastID < last || st.LastID > maxID {
		return fmt.Errorf("last_id is %d, and the last entry is %d", st.LastID, last)
	}
	return nil
}

func (fn *functionState) validate() error {
	if fn == nil {
		return errors.New("it is null")
	}
	slices.SortFunc(fn.Overrides, compareOverrides)
	for i, o := range fn.Overrides {
		if err := o.validate(); err != nil {
			return err
		}
		if i > 0 && o.slot() == fn.Overrides[i-1].slot() {
			return fmt.Errorf("%v is overridden twice", o)
		}
	}
	if fn.Watch != nil {
		if err := fn.Watch.validate(fn.Rollout); err != nil {
			return err
		}
	}
	if fn.Rollout != nil {
		return fn.Rollout.validate()
	}
	return nil
}

// Encode returns the document, having forgotten as much history as it must.
func (st *Document) Encode() ([]byte, error) {
	old := st.LastID - MaxHistory
	st.History = slices.DeleteFunc(st.History, func(e Entry) bool { return e.ID <= old && !st.awaited(e) })
	for keep := len(st.History); ; keep = keep * 3 / 4 {
		st.forget(max(keep, 1))
		var buf bytes.Buffer
		enc := json.NewEncoder(&buf)
		enc.SetEscapeHTML(false)
		switch err := enc.Encode(st); {
		case err != nil:
			return nil, err
		case buf.Len() <= maxState:
			return buf.Bytes(), nil
		case keep <= 1:
			return nil, invalid("the saved state would pass %d KiB: clear some overrides", maxState>>10)
		}
	}
}

// forget keeps the last entries, and only the finished rollouts that they tell of.
func (st *Document) forget(keep int) {
	st.History = st.History[max(0, len(st.History)-keep):]
	told := make(map[int]bool)
	for _, entry := range st.History {
		if entry.Rollout != nil {
			told[entry.Rollout.ID] = true
		}
	}
	maps.DeleteFunc(st.Functions, func(_ string, fn *functionState) bool {
		if !fn.watched() && (!fn.Watch.setAside() || !fn.Rollout.active()) {
			fn.Watch = nil
		}
		if fn.look() == nil {
			fn.Look = nil
		}
		if r := fn.Rollout; r != nil && !r.active() && !told[r.ID] && !fn.watched() {
			fn.Rollout = nil
		}
		return fn.Rollout == nil && len(fn.Overrides) == 0 && fn.Deploys == nil && len(fn.Sides)+len(fn.Served) == 0
	})
}

// changesSize returns the bytes taken by all but the history.
func (st *Document) changesSize() int {
	data, _ := json.Marshal(st.Functions) // if it cannot be encoded, encode says so
	return len(data)
}

// IsActive reports whether the rollout with this ID is under way.
func (st *Document) IsActive(id int) bool {
	for _, saved := range st.Functions {
		if r := saved.Rollout; r.active() && r.ID == id {
			return true
		}
	}
	return false
}

// IsJudged reports whether the rollout with this ID is under way, or watched.
func (st *Document) IsJudged(id int) bool {
	for _, saved := range st.Functions {
		if r := saved.judged(); r != nil && r.ID == id {
			return true
		}
	}
	return false
}

// migrate brings a document to the latest format. Formats 1 and 2 did not say which
// entries a controller made, and only the words that it used then can tell.
func (st *Document) migrate() {
	for i, e := range st.History {
		says := func(words ...string) bool {
			return e.By == "" && e.Rollout != nil && slices.ContainsFunc(words, func(w string) bool { return strings.Contains(e.Why, w) })
		}
		if st.Format < 3 {
			st.History[i].ByController = e.Action == ActionLapse || e.Action == ActionStep || e.Action == ActionFail ||
				e.Action == ActionPromote && says("the canary is no worse", "the best of its rollout") ||
				e.Action == ActionStart && says(" names another deploy") ||
				e.Action == ActionAbort && says("the canary or the baseline is withdrawn", "the step neither passed nor failed in ")
		}
	}
	st.Format = format
}

// HasLedger reports whether any function has.
func (st *Document) HasLedger() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(st.Functions)), func(fn *functionState) bool { return fn.Deploys != nil })
}
