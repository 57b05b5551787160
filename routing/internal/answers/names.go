package answers

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/cespare/xxhash/v2"
)

const (
	// crowd is how many users must share a key for it to be shown.
	crowd = 8
	// patience is how many comparisons are held back for each path with a *, in case
	// its key proves to be a field's name. Reported early, it would be blamed under
	// the wrong path, and would not be known for one that is expected to differ.
	patience = 32

	maxKeyBytes = 64
	maxSiblings = 64 // keys shown under one path; more are those of a map
	maxShown    = 2048
	maxPending  = 8192
)

// Names learns which keys may be shown: those that many users share. It keeps only
// hashes. The zero Names knows none, and it is safe for concurrent use.
type Names struct {
	// Given has the keys that an operator has written, which are no user's secret.
	Given []string

	mu       sync.Mutex
	shown    map[uint64]bool     // by the hash of a key's path
	pending  map[uint64][]uint64 // the users who have had each other key
	siblings map[uint64]int      // how many keys are shown, by their parent's path
	heldBack map[uint64]int      // comparisons, by the path with a *
}

// KeysOf returns those in some paths.
func KeysOf(paths []string) (keys []string) {
	for _, path := range paths {
		for _, key := range pathKey.FindAllString(path, -1) {
			if unquoted, err := strconv.Unquote(key); err == nil {
				key = unquoted
			}
			keys = append(keys, key)
		}
	}
	return keys
}

var pathKey = regexp.MustCompile(`"(\\.|[^"\\])*"|[^.\[\] "*]+`)

// Compare fills in what a user's copies show of the real answer, or says why they cannot.
func (n *Names) Compare(c *Comparison, user uint64, answer, candidate, baseline Answer) error {
	content, err := answer.content()
	if err != nil {
		return err
	}
	if answer.isStranger() || candidate.isStranger() || baseline.isStranger() {
		return errStranger
	}
	o := &original{Answer: answer, content: content, headers: answer.headers()}
	var found [2]differences
	for i, a := range [...]Answer{candidate, baseline} {
		if found[i], err = o.compare(a); err != nil {
			return err
		}
	}
	c.Blind = found[1].blind()
	c.Differs, c.Noise, c.New, err = n.paths(user, found[0], found[1], c.Rehearsed)
	return err
}

// paths returns, sorted, where the candidate's copy differs from the original, where
// the baseline's copy does, and what only the candidate has. The error is ErrLearning,
// with which the paths may yet get other names, unless a rehearsal has no more users to wait for.
//
// One path with a * may stand for several places. It is listed for the copy that
// differs at more of them, or for both if they are level, so that noise at one does
// not hide a fault at another.
func (n *Names) paths(user uint64, candidate, baseline differences, rehearsed bool) (differs, noise, added []string, _ error) {
	if candidate.status || baseline.status {
		// With one body unseen, any noise in the other would seem to be its own.
		if candidate.status {
			differs = []string{Status}
		}
		if baseline.status {
			noise = []string{Status}
		}
		return differs, noise, nil, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.shown == nil {
		n.shown, n.pending, n.siblings, n.heldBack = map[uint64]bool{}, map[uint64][]uint64{}, map[uint64]int{}, map[uint64]int{}
	}
	r := reading{Names: n, user: user, named: map[*place]path{}, masked: map[string]bool{}}
	ours, theirs := r.count(candidate.changed, baseline.changed), r.count(baseline.changed, candidate.changed)
	extra := r.count(candidate.added, nil)
	if !rehearsed && r.holdBack() {
		return ahead(ours, theirs), ahead(theirs, ours), nil, ErrLearning
	}
	usual := r.count(baseline.added, nil)
	maps.DeleteFunc(extra, func(path string, count int) bool { return usual[path] >= count })
	return ahead(ours, theirs), ahead(theirs, ours), ahead(extra, nil), nil
}

// ahead lists the paths that a counts at least as often as b. If they are too many,
// it keeps those where a counts more.
func ahead(a, b map[string]int) (paths []string) {
	for path, count := range a {
		if count >= b[path] {
			paths = append(paths, path)
		}
	}
	if len(paths) > MaxPaths {
		slices.SortFunc(paths, func(p, q string) int { return cmp.Or(cmp.Compare(a[q]-b[q], a[p]-b[p]), cmp.Compare(p, q)) })
		paths = slices.Clone(paths[:MaxPaths])
	}
	slices.Sort(paths)
	return paths
}

// A reading names the differences of one call.
type reading struct {
	*Names
	user   uint64
	named  map[*place]path
	masked map[string]bool
}

type path struct {
	text   string
	masked bool // it has a *
	cut    bool // it is too long to go on
}

const order, sort = " (order)", " (type)"

// count sums the differing cells by path. Where the other copy differs only in value, a
// change of sort gets a path of its own, so that noise does not excuse it.
func (r *reading) count(found, others []difference) map[string]int {
	counts, noisy := map[string]int{}, map[*place]bool{}
	for _, d := range others {
		noisy[d.at] = !d.sort && !d.order
	}
	for _, d := range found {
		if d.at.echoesRevision() {
			continue
		}
		p := r.path(d.at)
		text := cmp.Or(p.text, Body)
		switch {
		case d.order:
			text += order
		case d.sort && noisy[d.at]:
			counts[text] += d.cells
			text += sort
		}
		if counts[text] += d.cells; p.masked {
			r.masked[text] = true
		}
	}
	return counts
}

// echoesRevision reports whether a place repeats the request header that tells each side its tag.
func (at *place) echoesRevision() bool {
	if at != nil && at.element {
		at = at.parent
	}
	return at != nil && revisionKey.MatchString(at.key)
}

var revisionKey = regexp.MustCompile(`^(?i)(http_)?fnmesh[-_]revision$`)

func (r *reading) path(at *place) path {
	if at == nil || at.parent == nil {
		return path{}
	}
	if at.header {
		return path{text: Headers + at.key}
	}
	p, known := r.named[at]
	if known {
		return p
	}
	p = r.path(at.parent)
	next := "[]"
	if !at.element {
		if next = "*"; r.shows(p.text, at.key) {
			next = quote(at.key)
		} else {
			p.masked = true
		}
		if p.text != "" || next == Status || next == Body {
			next = "." + next
		}
	}
	if p.cut = p.cut || len(p.text)+len(next)+len(order) > MaxPathBytes; !p.cut {
		p.text += next
	}
	r.named[at] = p
	return p
}

// quote keeps a key from being read as more of a path, or as anything but text.
func quote(key string) string {
	odd := func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_-@$:", c)
	}
	if key == "" || strings.ContainsFunc(key, odd) {
		return strconv.Quote(key)
	}
	return key
}

// shows notes that the user has had a key, and reports whether enough users have.
func (r *reading) shows(parent, key string) bool {
	if slices.Contains(r.Given, key) {
		return true
	}
	under := xxhash.Sum64String(parent)
	id := blend(under, xxhash.Sum64String(key))
	if r.shown[id] || len(key) > maxKeyBytes || r.siblings[under] >= maxSiblings || len(r.shown) >= maxShown {
		return r.shown[id]
	}
	users := r.pending[id]
	if slices.Contains(users, r.user) {
		return false
	}
	if len(users)+1 == crowd {
		delete(r.pending, id)
		r.shown[id] = true
		r.siblings[under]++
		return true
	}
	if len(r.pending) >= maxPending {
		// Keys that are drawn at random must not crowd out a name that is half learnt.
		for most := 1; len(r.pending) > maxPending/2; most++ {
			maps.DeleteFunc(r.pending, func(_ uint64, users []uint64) bool { return len(users) <= most })
		}
	}
	r.pending[id] = append(users, r.user)
	return false
}

// holdBack reports whether one of the masked paths may yet get its name.
func (r *reading) holdBack() (held bool) {
	for text := range r.masked {
		id := xxhash.Sum64String(text)
		if count := r.heldBack[id]; count < patience && (count > 0 || len(r.heldBack) < maxShown) {
			r.heldBack[id]++
			held = true
		}
	}
	return held
}
