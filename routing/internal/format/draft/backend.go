package draft

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
)

// A Backend is a Kubernetes service that a route sends calls to.
type Backend struct {
	// Name is the service's own name, and Host the name that is dialled.
	Name, Host string
	// Port is 0 if the route does not say.
	Port int
	// Scheme is "http" by default.
	Scheme string
	// ListedIn is another function under which a file may give the backend endpoints.
	ListedIn string
	// Apart keeps "*" and "latest", which are for the function's own revisions,
	// from reaching the backend.
	Apart  bool
	Origin string
}

// AddBackend makes a backend a revision of f, and returns its tag. That is the
// backend's name, unless f has another backend of that name.
//
// If another file lists the tag, that revision is the backend, and gets the
// backend's address only if it has no endpoints.
func (d *Draft) AddBackend(f *Function, b Backend) string {
	address := b.Host
	if b.Port != 0 {
		address = net.JoinHostPort(b.Host, strconv.Itoa(b.Port))
	}
	if tag, ok := f.backendTags[address]; ok {
		return tag
	}
	tag := b.Name
	if f.isBackend[tag] || b.Apart && tag == f.Name {
		tag = strings.ReplaceAll(address, ":", "-")
	}
	Put(&f.backendTags, address, tag)
	Put(&f.isBackend, tag, true)

	if f.Revision(tag) == nil {
		d.AddRevision(f, revision.Revision{Tag: tag, Number: f.NextNumber(), Origin: b.Origin})
	}
	r := f.Revision(tag)
	if r == nil {
		return tag
	}
	r.Candidate = r.Candidate || b.Apart
	endpoint := cmp.Or(b.Scheme, "http") + "://" + address
	switch listed := d.listedEndpoints(b, address); {
	case len(r.Endpoints) > 0:
	case len(listed) > 0 && b.ListedIn != f.Name:
		r.Endpoints = listed
	case b.Port != 0:
		r.Endpoints = []string{endpoint}
	case d.Config.Endpoint == "":
		r.Endpoints = []string{endpoint}
		d.Warnf(b.Origin, "no file gives the port of %s, so it is 80; load its Service, or give revision %q of function %q endpoints", b.Name, tag, f.Name)
	case r.Deployment == "" && tag == b.Name:
		r.Deployment = b.Name // for the endpoint template
	}
	return tag
}

// listedEndpoints returns those that the function b.ListedIn has for a backend.
func (d *Draft) listedEndpoints(b Backend, address string) []string {
	f := d.functions[b.ListedIn]
	if f == nil {
		return nil
	}
	tag, added := f.backendTags[address]
	if !added {
		if tag = b.Name; f.isBackend[tag] {
			return nil // it is another service of that name
		}
	}
	if r := f.Revision(tag); r != nil {
		return r.Endpoints
	}
	return nil
}

// IsBackend reports whether [Draft.AddBackend] has returned a tag for f.
func (f *Function) IsBackend(tag string) bool { return f.isBackend[tag] }
