// Package stack reads OpenFaaS stack.yml files.
package stack

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fnmesh/fnmesh/revision"
	"github.com/fnmesh/fnmesh/routing/internal/format/tree"
)

// defaultGateway is where faas-cli looks when the provider names no gateway.
const defaultGateway = "http://127.0.0.1:8080"

// An Entry is one function of a stack file: a revision, and how to deploy it.
type Entry struct {
	// Key is the entry's key under "functions", and so the name of its
	// deployment. It is empty for an entry that is a "functions" block itself.
	Key string
	// Name is the function that the entry is a revision of: "name", else Key.
	Name string
	// Image has Options.Tag applied. Tag is the revision's tag, taken from it.
	Image, Tag string
	// Aliases have lost their leading "NAME-".
	Aliases []string
	// Gateway is the URL of the file's provider, without a trailing slash. It is
	// empty if the file has no provider.
	Gateway string

	Namespace   string
	FProcess    string
	Environment map[string]string
	// EnvironmentFiles are paths as written. See [ParseEnvironment].
	EnvironmentFiles       []string
	Secrets, Constraints   []string
	Labels, Annotations    map[string]string
	Limits, Requests       Resources
	ReadOnlyRootFilesystem bool

	// Origin is the entry's "file:line".
	Origin string
}

// Resources are Kubernetes quantities, as written.
type Resources struct{ Memory, CPU string }

// Options says how to read a stack file.
type Options struct {
	// LookupEnv finds the variables in ${NAME}. It is required.
	LookupEnv func(string) (string, bool)
	// Tag, if not empty, replaces the tag and digest of every image.
	Tag string
}

// Parse returns the entries of a stack file in the order written. The error
// joins a *routing.Problem for each mistake.
func Parse(name string, data []byte, opts Options) ([]Entry, error) {
	var report tree.Report
	var entries []Entry
	for _, doc := range tree.Parse(name, data, &report) {
		if !Is(doc) {
			doc.Errorf("this is not an OpenFaaS stack file: it has no provider, and no function with an image")
			continue
		}
		entries = append(entries, readEntries(doc, opts)...)
	}
	if err := report.Err(); err != nil {
		return nil, err
	}
	return entries, nil
}

// ParseEnvironment returns the variables in a file named by "environment_file".
// They override the entry's own, and later files override earlier ones.
func ParseEnvironment(name string, data []byte) (map[string]string, error) {
	var report tree.Report
	var env map[string]string
	if docs := tree.Parse(name, data, &report); len(docs) > 0 {
		env = lenient(docs[0], docs[0].Pairs(), "environment").Get("environment").TextMap()
	}
	return env, report.Err()
}

// Is reports whether a document is a stack file. A native file also has
// "functions", but there no function has an image of its own.
func Is(doc tree.Node) bool {
	functions := doc.Peek("functions")
	if !doc.Peek("provider").Missing() || isEntry(functions) {
		return true
	}
	stack := false
	if functions.IsMap() {
		for _, f := range functions.Pairs() {
			if !f.Peek("revisions").Missing() {
				return false
			}
			stack = stack || isEntry(f)
		}
	}
	return stack
}

func isEntry(n tree.Node) bool {
	return n.Peek("image").IsScalar() || n.Peek("handler").IsScalar()
}

// readEntries returns the valid entries of a document, and reports the others.
func readEntries(doc tree.Node, opts Options) []Entry {
	doc = doc.WithVariables(variables(opts.LookupEnv))
	top := lenient(doc, doc.Pairs("functions"), "version", "provider", "functions", "configuration")
	var gateway string
	if n := top.Get("provider"); !n.Missing() {
		provider := lenient(n, n.Pairs(), "name", "gateway", "network")
		provider.Get("name").OneOf("openfaas", "faas")
		gateway = strings.TrimRight(cmp.Or(provider.Get("gateway").Text(), defaultGateway), "/")
		if !strings.Contains(gateway, "://") {
			gateway = "http://" + gateway
		}
	}
	var entries []Entry
	for _, block := range top.All {
		if block.Key != "functions" {
			continue
		}
		var nodes []tree.Node
		if isEntry(block) {
			block.Key = ""
			nodes = append(nodes, block)
		} else {
			nodes = block.Pairs()
		}
		for _, n := range nodes {
			if e, ok := readEntry(n, opts.Tag); ok {
				e.Gateway = gateway
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// routingKeys are keys of the native file. To ignore one would misroute calls.
var routingKeys = []string{
	"revisions", "rules", "default", "private", "hosts", "endpoint", "endpoints", "candidate", "withdrawn",
	"sticky", "pins", "pin_in_path", "retry",
}

// lenient reads a mapping whose format is faas-cli's to extend. A key close to
// a known one is still an error, but most others are only warnings.
func lenient(n tree.Node, pairs []tree.Node, keys ...string) tree.Fields {
	return n.Select(slices.DeleteFunc(pairs, func(p tree.Node) bool {
		if slices.Contains(keys, p.Key) {
			return false
		}
		if strings.HasPrefix(p.Key, "x-") {
			return true
		}
		if tree.Nearest(p.Key, keys) != "" {
			return false
		}
		if slices.Contains(routingKeys, p.Key) {
			p.Errorf("%s belongs in a native file, and this is a stack file, since it has a provider or a function with an image", p.Key)
		} else {
			p.Warnf("unknown key %s is ignored", tree.Quote(p.Key))
		}
		return true
	}), keys...)
}

func readEntry(n tree.Node, tag string) (Entry, bool) {
	f := lenient(n, n.Pairs(), "name", "image", "alias", "namespace", "fprocess", "environment", "environment_file",
		"secrets", "constraints", "labels", "annotations", "limits", "requests", "readonly_root_filesystem",
		// These matter only to the build.
		"lang", "handler", "skip_build", "build_args", "build_options", "build_secrets", "platforms", "registry_auth")
	e := Entry{
		Key:                    n.Key,
		Name:                   cmp.Or(f.Get("name").Text(), n.Key),
		Image:                  f.Need("image").Text(),
		Namespace:              f.Get("namespace").Text(),
		FProcess:               f.Get("fprocess").Text(),
		Environment:            f.Get("environment").TextMap(),
		EnvironmentFiles:       f.Get("environment_file").Texts(),
		Secrets:                f.Get("secrets").Texts(),
		Constraints:            f.Get("constraints").Texts(),
		Labels:                 f.Get("labels").TextMap(),
		Annotations:            f.Get("annotations").TextMap(),
		Limits:                 readResources(f.Get("limits")),
		Requests:               readResources(f.Get("requests")),
		ReadOnlyRootFilesystem: f.Get("readonly_root_filesystem").Bool(),
		Origin:                 n.Origin(),
	}
	if e.Name == "" {
		f.Need("name")
	}
	if e.Name == "" || e.Image == "" {
		return e, false
	}
	for _, alias := range f.Get("alias").Texts() {
		e.Aliases = append(e.Aliases, strings.TrimPrefix(alias, e.Name+"-"))
	}
	if tag != "" {
		e.Image = untagged(e.Image) + ":" + tag
	}
	image, err := revision.ParseImage(e.Image)
	if err != nil {
		f.Get("image").Errorf("%v", err)
		return e, false
	}
	e.Tag = image.RevisionTag()
	return e, true
}

// untagged works on the text, since the tag that is replaced need not be valid:
// it is often an unset variable.
func untagged(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if i := strings.LastIndexByte(image, ':'); i > strings.LastIndexByte(image, '/') {
		return image[:i]
	}
	return image
}

func readResources(n tree.Node) Resources {
	f := lenient(n, n.Pairs(), "memory", "cpu")
	return Resources{Memory: f.Get("memory").Text(), CPU: f.Get("cpu").Text()}
}
