// Package draft merges what the format readers find into one routing.Config.
package draft

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
	"github.com/fnmesh/fnmesh/routing/internal/tagof"
)

// A Draft is a configuration that is being read.
type Draft struct {
	*tree.Report
	// Config holds everything but the functions, which [Draft.Finish] adds.
	Config routing.Config

	functions  map[string]*Function
	claims     map[string]string
	namespaces map[string]location // by function
	meshHosts  []routing.Host
}

// A Function is a function that is being read.
type Function struct {
	routing.Function
	Name string

	position    int
	routed      bool              // see AddRoutes
	tags        map[string]int    // index in Revisions
	backendTags map[string]string // by address
	isBackend   map[string]bool   // by tag
}

// New returns an empty draft.
func New(report *tree.Report) *Draft {
	return &Draft{Report: report, functions: map[string]*Function{}, claims: map[string]string{}, namespaces: map[string]location{}}
}

// Claim notes that a thing is defined at origin. If it has been already, Claim
// reports an error that names both places, and returns false.
func (d *Draft) Claim(origin, format string, args ...any) bool {
	thing := fmt.Sprintf(format, args...)
	if first, ok := d.claims[thing]; ok {
		d.Errorf(origin, "%s is defined twice: here and at %s", thing, first)
		return false
	}
	d.claims[thing] = origin
	return true
}

// Function returns the function of that name, which it adds if it is new.
func (d *Draft) Function(name, origin string) *Function {
	f := d.functions[name]
	if f == nil {
		f = &Function{Name: name, tags: map[string]int{}}
		f.Origin = origin
		d.functions[name] = f
	}
	return f
}

// Tags returns the tags of the revisions that the files read so far give a
// function, apart from its backends.
func (d *Draft) Tags(name string) (tags []string) {
	if f := d.functions[name]; f != nil {
		for _, r := range f.Revisions {
			if tag := tagof.Revision(r); !f.isBackend[tag] {
				tags = append(tags, tag)
			}
		}
	}
	return tags
}

// HasRevisions reports whether a function has any [Draft.Tags].
func (d *Draft) HasRevisions(name string) bool {
	f := d.functions[name]
	return f != nil && len(f.Revisions) > len(f.isBackend)
}

// HasRoutes reports whether [Draft.AddRoutes] has given a function rules.
func (d *Draft) HasRoutes(name string) bool {
	return d.functions[name] != nil && d.functions[name].routed
}

// AddRevision adds a revision, unless the function has one with its tag.
func (d *Draft) AddRevision(f *Function, r revision.Revision) {
	// A revision with no readable tag is kept for routing.Compile to explain.
	if tag := tagof.Revision(r); tag != "" {
		if first := f.Revision(tag); first != nil {
			d.Errorf(r.Origin, "revision %q of function %q is defined twice: here and at %s", tag, f.Name, first.Origin)
			return
		}
		f.tags[tag] = len(f.Revisions)
	}
	f.Revisions = append(f.Revisions, r)
}

// Revision returns the revision with a tag, or nil.
func (f *Function) Revision(tag string) *revision.Revision {
	if i, ok := f.tags[tag]; ok {
		return &f.Revisions[i]
	}
	return nil
}

// NextNumber returns the position of a revision that is being read: 1, then 2.
func (f *Function) NextNumber() int {
	f.position++
	return f.position
}

// AddAlias adds an alias, unless the function has one of that name.
func (d *Draft) AddAlias(f *Function, name string, to revision.Weights, origin string) {
	if !d.Claim(origin, "alias %q of function %q", name, f.Name) {
		return
	}
	Put(&f.Aliases, name, to)
	Put(&f.Origins, "aliases."+name, origin)
}

// AddRoutes puts rules after those that the function has. Only one source may
// do so, since formats in which the first match wins would hide each other.
// It reports whether this is the first.
func (d *Draft) AddRoutes(f *Function, origin string, rules []routing.Rule) bool {
	if !d.Claim(origin, "the routing of function %q", f.Name) {
		return false
	}
	f.Rules, f.routed = append(f.Rules, rules...), true
	return true
}

// RefuseUnmatched makes a call that no rule directs a 404, unless a file has
// given the function a default.
func (f *Function) RefuseUnmatched() {
	if f.Default == "" {
		f.Default = "none"
	}
}

// Put sets a key of a map that may be nil.
func Put[M ~map[string]T, T any](m *M, key string, value T) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}

// Timeout reads a timeout, of which zero means none at all.
func Timeout(n tree.Node) time.Duration {
	d := n.Duration()
	if d == 0 && !n.Missing() {
		return routing.NoTimeout
	}
	return d
}

// Finish returns the configuration. It reports, and leaves out, each function
// that has rules but no revisions to apply them to: one error says more than
// one for each of its references would.
func (d *Draft) Finish() routing.Config {
	cfg := d.Config
	cfg.Functions = make(map[string]routing.Function, len(d.functions))
	misread := len(d.Errors) > 0 // which may be why revisions are missing
	for _, name := range slices.Sorted(maps.Keys(d.functions)) {
		f := d.functions[name]
		if len(f.Revisions) == 0 && !cfg.Discovered && f.Default == "" && answersAlone(f.Rules) {
			f.Default = "none"
		}
		if len(f.Revisions) > 0 || cfg.Discovered || (len(f.Rules) == 0 || f.Default == "none" && answersAlone(f.Rules)) && !misread {
			cfg.Functions[name] = f.Function
		} else if !misread {
			d.Errorf(f.Origin, "%s", NoRevisions(name))
		}
	}
	cfg.Hosts = slices.DeleteFunc(d.hosts(), func(h routing.Host) bool {
		_, kept := cfg.Functions[h.Function]
		return !kept && d.functions[h.Function] != nil
	})
	return cfg
}

// answersAlone reports whether rules serve some calls, and all of those without
// revisions of their own function.
func answersAlone(rules []routing.Rule) (serves bool) {
	for _, r := range rules {
		for ref := range r.To {
			if !strings.Contains(ref, "@") {
				return false
			}
		}
		serves = serves || r.To != nil || r.Redirect != nil || r.Respond != nil
	}
	return serves
}

// NoRevisions says what to do about a function whose revisions no file lists.
func NoRevisions(function string) string {
	return fmt.Sprintf("function %q has rules but no revisions: also load a file that lists them, such as "+
		"{functions: {%[1]s: {revisions: [{tag: v1, endpoints: [URL]}]}}} or a stack.yml, or discover them from a platform", function)
}

// A Place names one revision of one function.
type Place struct{ Function, Tag string }

// Deployments returns the revisions that have a deployment name, by that name.
func (d *Draft) Deployments() map[string]Place {
	places := map[string]Place{}
	for _, name := range slices.Sorted(maps.Keys(d.functions)) {
		for _, r := range d.functions[name].Revisions {
			if r.Deployment != "" {
				places[r.Deployment] = Place{name, tagof.Revision(r)}
			}
		}
	}
	return places
}
