// Package native reads and writes fnmesh's own file format.
package native

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing"
	"github.com/fnmesh/fnmesh/routing/internal/format/draft"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
	"github.com/fnmesh/fnmesh/routing/internal/tagof"
)

// version is the format that this package reads and writes.
const version = 1

var (
	settingKeys  = []string{"sticky", "pin_in_path", "pins", "skew", "retry", "timeout", "rollout"}
	functionKeys = slices.Concat([]string{"revisions", "aliases", "rules", "default", "private", "hosts_only", "takes_copies", "keep_host", "contract"}, settingKeys)
	topKeys      = slices.Concat([]string{"version", "endpoint", "functions", "hosts"}, settingKeys,
		[]string{"visitor", "trusted_proxies", "attributes", "show_attributes", "notify", "replicas", "limits"})

	sameSites = map[string]http.SameSite{
		"lax": http.SameSiteLaxMode, "strict": http.SameSiteStrictMode, "none": http.SameSiteNoneMode,
	}
)

// Resembles reports whether a document has a key of the native file, or a
// misspelling of one.
func Resembles(doc tree.Node) bool {
	return doc.IsMap() && slices.ContainsFunc(doc.Pairs(), func(p tree.Node) bool {
		return tree.Nearest(p.Key, topKeys) != ""
	})
}

// Read adds a document to the draft. lookup finds the variables in ${NAME}.
func Read(d *draft.Draft, doc tree.Node, lookup func(string) (string, bool)) {
	cfg := &d.Config
	doc = doc.WithVariables(variables(cfg, lookup))
	if v := doc.Peek("version"); v.Int() != version && !v.Missing() {
		// Its keys may mean anything, so do not list errors in them.
		v.Errorf("the file has format version %s, and this program reads version %d", tree.Quote(v.Text()), version)
		return
	}
	// "$schema" is for editors, and "x-" keys hold YAML anchors.
	pairs := slices.DeleteFunc(doc.Pairs(), func(p tree.Node) bool {
		return p.Key == "$schema" || strings.HasPrefix(p.Key, "x-")
	})
	for _, n := range filled(doc.Select(pairs, topKeys...)).All {
		switch n.Key {
		case "version":
		case "functions":
			for _, function := range n.Pairs() {
				readFunction(d, function)
			}
		case "hosts":
			cfg.Hosts = append(cfg.Hosts, tree.Valid(n.Items(), readHost)...)
		case "notify":
			cfg.Notify = append(cfg.Notify, readReceivers(n)...)
		default:
			if d.Claim(n.Origin(), "%q", n.Key) {
				readTopSetting(cfg, n)
			}
		}
	}
}

// fields is [tree.Node.Fields], where a key without a value is an error.
func fields(n tree.Node, keys ...string) tree.Fields { return filled(n.Fields(keys...)) }

// filled refuses keys without values, since a bare "match:" or "private:" read
// as absent would do the opposite of what its author began to write.
// Collections may be empty: that is what commenting out their entries leaves.
func filled(f tree.Fields) tree.Fields {
	for _, n := range f.All {
		switch n.Key {
		case "functions", "hosts", "revisions", "aliases", "rules", "labels", "uses", "endpoints", "trusted_proxies", "show_attributes", "notify":
		case "from", "to", "lane", "default", "ref", "method", "path", "entrance":
			// Here "", as an empty variable leaves, would also read as absent.
			if n.Missing() || n.IsScalar() && n.Text() == "" {
				n.Errorf("%s has no value", n.Key)
			}
		default:
			if n.Missing() {
				n.Errorf("%s has no value", n.Key)
			}
		}
	}
	return f
}

// positive reads a value whose zero would be taken for "use the default".
func positive[T ~int | ~int64 | ~float64](n tree.Node, read func(tree.Node) T) T {
	v := read(n)
	if v == 0 && n.IsScalar() {
		if zero, ok := tree.ParseNumber(strings.TrimRight(n.Text(), "%dhmsunµ")); ok && zero == 0 {
			n.Errorf("%s must be more than 0; leave it out for the default", n.Key)
		}
	}
	return v
}

func readTopSetting(cfg *routing.Config, n tree.Node) {
	readSetting(&cfg.Settings, n)
	switch n.Key {
	case "endpoint":
		cfg.Endpoint = n.Text()
	case "trusted_proxies":
		prefixes := tree.List(n, func(item tree.Node) netip.Prefix {
			return tree.Scalar(item, "an IP address or a range such as 10.0.0.0/8", parsePrefix)
		})
		cfg.TrustedProxies = slices.DeleteFunc(prefixes, func(p netip.Prefix) bool { return !p.IsValid() })
	case "attributes":
		cfg.Attributes = n.TextMap()
	case "show_attributes":
		cfg.ShowAttributes = n.Texts()
	case "visitor":
		f := fields(n, "name", "domain", "same_site", "secure", "max_age")
		cfg.Visitor = routing.Visitor{
			Name:   f.Get("name").Text(),
			Domain: f.Get("domain").Text(),
			Secure: f.Get("secure").Bool(),
			MaxAge: positive(f.Get("max_age"), tree.Node.Duration),
		}
		if f.Has("same_site") {
			cfg.Visitor.SameSite = sameSites[f.Get("same_site").OneOf("lax", "strict", "none")]
		}
	case "replicas":
		f := fields(n, "eject_after", "eject_for", "max_connection_age", "cold_start", "cold_calls", "max_idle")
		cfg.Replicas = routing.Replicas{
			EjectAfter:       positive(f.Get("eject_after"), tree.Node.Int),
			EjectFor:         positive(f.Get("eject_for"), tree.Node.Duration),
			MaxConnectionAge: positive(f.Get("max_connection_age"), tree.Node.Duration),
			ColdStart:        positive(f.Get("cold_start"), tree.Node.Duration),
			ColdCalls:        positive(f.Get("cold_calls"), tree.Node.Int),
			MaxIdle:          positive(f.Get("max_idle"), tree.Node.Duration),
		}
	case "limits":
		f := fields(n, "revisions", "rules", "replay_bytes", "depth", "mirrors", "calls", "waiting", "kept_bytes", "header_bytes", "upload_idle")
		cfg.Limits = routing.Limits{
			Revisions:   positive(f.Get("revisions"), tree.Node.Int),
			Rules:       positive(f.Get("rules"), tree.Node.Int),
			ReplayBytes: int64(positive(f.Get("replay_bytes"), tree.Node.Int)),
			Depth:       positive(f.Get("depth"), tree.Node.Int),
			Mirrors:     positive(f.Get("mirrors"), tree.Node.Int),
			Calls:       positive(f.Get("calls"), tree.Node.Int),
			Waiting:     positive(f.Get("waiting"), tree.Node.Int),
			KeptBytes:   int64(positive(f.Get("kept_bytes"), tree.Node.Int)),
			HeaderBytes: int64(positive(f.Get("header_bytes"), tree.Node.Int)),
			UploadIdle:  positive(f.Get("upload_idle"), tree.Node.Duration),
		}
	}
}

func parsePrefix(s string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(s); err == nil {
		s = fmt.Sprintf("%s/%d", addr.Unmap(), addr.Unmap().BitLen())
	}
	p, err := netip.ParsePrefix(s)
	return p, err == nil
}

// readSetting records where n stands, and reads it if it is one of the keys
// that the top level and functions share.
func readSetting(s *routing.Settings, n tree.Node) {
	draft.Put(&s.Origins, n.Key, n.Origin())
	switch n.Key {
	case "sticky":
		if s.Sticky = n.Texts(); n.IsList() && len(s.Sticky) == 0 {
			n.Errorf("sticky lists no source; leave it out for the default")
		}
	case "pin_in_path":
		on := n.Bool()
		s.PinInPath = &on
	case "skew":
		on := n.Bool()
		s.Skew = &on
	case "pins":
		if n.IsList() {
			only := n.Texts()
			s.Pins = &routing.Pins{Only: only, None: len(only) == 0}
		} else {
			s.Pins = &routing.Pins{None: !n.Bool()}
		}
	case "retry":
		s.Retry = readRetry(n)
	case "timeout":
		s.Timeout = draft.Timeout(n)
	case "rollout":
		s.Rollout = readPolicy(n)
	}
}

func readFunction(d *draft.Draft, function tree.Node) {
	f := d.Function(function.Key, function.Origin())
	for _, n := range fields(function, functionKeys...).All {
		switch n.Key {
		case "revisions":
			for _, item := range n.Items() {
				var r revision.Revision
				// A flawed revision stays if it can, so that references to it hold.
				if d.Clean(func() { r = readRevision(item, f.NextNumber()) }) || tagof.Revision(r) != "" {
					d.AddRevision(f, r)
				}
			}
		case "aliases":
			for _, alias := range n.Pairs() {
				d.AddAlias(f, alias.Key, readWeights(alias), alias.Origin())
			}
		case "rules":
			f.Rules = append(f.Rules, tree.Valid(n.Items(), readRule)...)
		default:
			if !d.Claim(n.Origin(), "%q of function %q", n.Key, f.Name) {
				continue
			}
			readSetting(&f.Settings, n)
			switch n.Key {
			case "default":
				f.Default = n.Text()
			case "private":
				f.Private = n.Bool()
			case "hosts_only":
				f.HostsOnly = n.Bool()
			case "contract":
				f.Contract = n.Text()
			case "keep_host":
				f.KeepHost = n.Bool()
			case "takes_copies":
				f.TakesCopies = n.Bool()
			}
		}
	}
}

func readRevision(n tree.Node, position int) revision.Revision {
	f := fields(n, "tag", "image", "deployed", "number", "labels", "uses", "candidate", "withdrawn", "deployment", "endpoints")
	r := revision.Revision{
		Tag:        f.Get("tag").Text(),
		Image:      f.Get("image").Text(),
		Deployed:   f.Get("deployed").Time(),
		Number:     position,
		Labels:     f.Get("labels").TextMap(),
		Uses:       f.Get("uses").TextMap(),
		Candidate:  f.Get("candidate").Bool(),
		Withdrawn:  f.Get("withdrawn").Bool(),
		Deployment: f.Get("deployment").Text(),
		Endpoints:  f.Get("endpoints").Texts(),
		Origin:     n.Origin(),
	}
	if f.Has("number") {
		r.Number = f.Get("number").Int()
	}
	return r
}

func readHost(n tree.Node) routing.Host {
	f := fields(n, "host", "path", "keep_path", "function", "ref", "entrance", "fall_through")
	return routing.Host{
		Host:        f.Need("host").Text(),
		Path:        f.Get("path").Text(),
		KeepPath:    f.Get("keep_path").Bool(),
		Function:    f.Need("function").Text(),
		Ref:         f.Get("ref").Text(),
		Entrance:    f.Get("entrance").Text(),
		FallThrough: f.Get("fall_through").Bool(),
		Origin:      n.Origin(),
	}
}
