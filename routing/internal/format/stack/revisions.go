package stack

import (
	"cmp"

	"github.com/fnmesh/fnmesh/internal/platform"
	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// A Reader adds the entries of stack files to a draft, as revisions.
type Reader struct {
	Options
	entries []Entry
}

// Read adds one document.
func (r *Reader) Read(d *draft.Draft, doc tree.Node) {
	type id struct{ function, tag string }
	own := map[id]bool{}
	for _, e := range readEntries(doc, r.Options) {
		if e.Key == e.Name { // or else the file has said which function it belongs to
			d.Locate(e.Name, e.Namespace, e.Origin)
		}
		f := d.Function(e.Name, e.Origin)
		rev := revision.Revision{Image: e.Image, Number: f.NextNumber(), Labels: e.Labels, Deployment: e.Key, Origin: e.Origin}
		var err error
		if rev.Uses, err = platform.ParseUses(e.Annotations[platform.UsesAnnotation]); err != nil {
			d.Errorf(e.Origin, "%v", err)
		}
		if own[id{e.Name, e.Tag}] {
			// File order is deploy order, so this is the same tag deployed again.
			old := f.Revision(e.Tag)
			d.Warnf(e.Origin, "this entry replaces revision %q of function %q, at %s", e.Tag, e.Name, old.Origin)
			*old = rev
		} else {
			own[id{e.Name, e.Tag}] = true
			d.AddRevision(f, rev)
		}
		for _, alias := range e.Aliases {
			d.AddAlias(f, alias, revision.To(e.Tag), e.Origin)
		}
		r.entries = append(r.entries, e)
	}
}

// Finish points the revisions at their provider's gateway, unless some file
// has set an endpoint for all.
func (r *Reader) Finish(d *draft.Draft) {
	for _, e := range r.entries {
		if d.Config.Endpoint != "" || e.Gateway == "" {
			continue
		}
		url := e.Gateway + "/function/" + cmp.Or(e.Key, revision.DeploymentName(e.Name, e.Tag))
		if e.Namespace != "" {
			url += "." + e.Namespace
		}
		d.Function(e.Name, e.Origin).Revision(e.Tag).Endpoints = []string{url}
	}
}
