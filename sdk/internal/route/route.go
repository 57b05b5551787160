// Package route is the one description of a defined route, by which its handler reads the
// parameters, its caller writes them, and its contract tells of them.
package route

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Meant is the header that has the Shape of the route that a caller means, since a wildcard's value
// could lead to another.
const Meant = "X-Fnmesh-Route"

// A Route is a method and a path, with the parameters that an input type has.
type Route struct {
	// Pattern is in the syntax of [http.ServeMux], with one space after the Method.
	Pattern, Method, Path string
	// Shape is the pattern without the names of its wildcards.
	Shape  string
	Params []Param
	// HasBody says that the input has more than those.
	HasBody bool

	segments []segment
	queries  bool
}

type segment struct {
	text           string // escaped, unless it names a wildcard
	wildcard, rest bool
}

// Listed is what package sdktest learns of the handlers of package sdk.
type Listed interface {
	// Routes returns, by pattern, the reference that its callers use.
	Routes() map[string]string
}

// New returns the route of a pattern for an input type, or their mistake.
func New(pattern string, in reflect.Type) (*Route, error) {
	words := strings.Fields(pattern)
	if len(words) != 2 || !strings.HasPrefix(words[1], "/") || words[0] != strings.ToUpper(words[0]) {
		return nil, fmt.Errorf(`the route %q must be a method in capitals and a path, such as "GET /shows/{id}"`, pattern)
	}
	r := &Route{Pattern: words[0] + " " + words[1], Method: words[0], Path: words[1], HasBody: in != reflect.TypeFor[struct{}]()}
	r.Shape = r.Method + " " + regexp.MustCompile(`\{[^{}$]*\}`).ReplaceAllString(r.Template(), "{}")
	if !slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"}, r.Method) {
		return nil, fmt.Errorf("OpenAPI cannot describe the method %s", r.Method)
	}
	if err := checkPattern(r.Pattern); err != nil {
		return nil, err
	}
	for text := range strings.SplitSeq(strings.TrimSuffix(r.Path, "{$}")[1:], "/") {
		name, wildcard := strings.CutPrefix(strings.TrimSuffix(text, "}"), "{")
		name, rest := strings.CutSuffix(name, "...")
		if !wildcard {
			plain, _ := url.PathUnescape(text)
			name, rest = url.PathEscape(cmp.Or(plain, text)), false
		}
		r.segments = append(r.segments, segment{name, wildcard, rest})
	}
	if err := r.findParams(in); err != nil {
		return nil, err
	}
	return r, r.check()
}

// checkPattern leaves that to the mux, which tells only by a panic.
func checkPattern(pattern string) (err error) {
	defer func() {
		if mistake := recover(); mistake != nil {
			err = fmt.Errorf("%v", mistake)
		}
	}()
	http.NewServeMux().Handle(pattern, http.NotFoundHandler())
	return nil
}

func (r *Route) check() error {
	for _, s := range r.segments {
		if s.wildcard && !slices.ContainsFunc(r.Params, func(p Param) bool { return p.In == Path && p.Name == s.text }) {
			return fmt.Errorf("%s has {%s}, and no field of the input has the tag path:%[2]q", r.Pattern, s.text)
		}
	}
	for _, p := range r.Params {
		if p.In == Path && !slices.ContainsFunc(r.segments, func(s segment) bool { return s.wildcard && s.text == p.Name }) {
			return fmt.Errorf("the field %s has the tag path:%q, and the route %s has no {%[2]s}", p.Field.Name, p.Name, r.Pattern)
		}
	}
	if r.HasBody && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		return fmt.Errorf("%s has no body, so its input must be a struct whose every field has the tag path, query or header", r.Pattern)
	}
	return nil
}

// Template returns the path as OpenAPI writes it.
func (r *Route) Template() string {
	return strings.ReplaceAll(strings.TrimSuffix(r.Path, "{$}"), "...}", "}")
}

// FitsUnder reports whether another mux's pattern has matched a method and a whole path, and
// given each wildcard its value.
func (r *Route) FitsUnder(pattern string) bool {
	if pattern == r.Pattern {
		return true
	}
	return HasMethod(pattern) && !strings.HasSuffix(pattern, "/") && !slices.ContainsFunc(r.segments, func(s segment) bool {
		return s.wildcard && !strings.Contains(pattern, "{"+s.text+"}") && !strings.Contains(pattern, "{"+s.text+"...}")
	})
}

// HasMethod reports whether a mux's pattern has.
func HasMethod(pattern string) bool { return strings.ContainsAny(pattern, " \t") }
