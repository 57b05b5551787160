package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// Services holds the Service objects that were read, for the routes that name
// a backend and leave its port to the cluster.
type Services struct {
	byHost map[string]*service
}

type service struct {
	Object
	used bool
}

// Read adds a Service.
func (s *Services) Read(o Object) {
	draft.Put(&s.byHost, ServiceHost(o.Name, o.Namespace), &service{Object: o})
}

// Port returns the HTTP port of the first of the named services that was read:
// the port named "http", else its first. It is 0 if none was.
func (s *Services) Port(namespace string, names ...string) int {
	for _, name := range names {
		n := ParseName(name, namespace)
		svc := s.byHost[ServiceHost(n.Service, n.Namespace)]
		if svc == nil && (namespace == "" || n.Namespace == namespace) && !strings.Contains(n.Namespace, ".") {
			svc = s.byHost[n.Service] // its namespace is left to kubectl
		}
		if svc == nil {
			continue
		}
		svc.used = true
		if ports := svc.Peek("spec").Peek("ports").Items(); len(ports) > 0 {
			i := slices.IndexFunc(ports, func(p tree.Node) bool { return p.Peek("name").Text() == "http" })
			return ports[max(i, 0)].Peek("port").Int()
		}
	}
	return 0
}

// Finish warns of the services that no route needed.
func (s *Services) Finish() {
	for _, host := range slices.Sorted(maps.Keys(s.byHost)) {
		if svc := s.byHost[host]; !svc.used {
			svc.Warnf("Service %q is ignored: no route needs its port", svc.ID())
		}
	}
}
