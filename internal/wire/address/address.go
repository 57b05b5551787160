// Package address builds the URLs at which a client calls functions, and holds
// the checks of names and paths that clients and routers share.
package address

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// URL returns the address of a function, or of one reference of it, behind the
// gateway at base. With no base, the function is a host of its own. The target
// is an escaped path with an optional query, which errors never quote.
func URL(base, function, ref, target string) (*url.URL, error) {
	if !IsName(function) {
		return nil, errors.New("a function's name is made of letters, digits, '-', '_' and '.'")
	}
	u, err := parseTarget(target)
	if err != nil {
		return nil, err
	}
	if base == "" {
		u.Scheme, u.Host = "http", function
		if ref != "" {
			ref = InHost(ref)
			if !IsName(ref) {
				return nil, fmt.Errorf("reference %q cannot be part of a host name: give the client a BaseURL", ref)
			}
			u.Host += "-" + ref
		}
		return u, nil
	}

	gateway, err := ParseBase(base)
	if err != nil {
		return nil, err
	}
	prefix := "/function/" + function
	if ref != "" {
		if strings.Contains(ref, "/") || HasDotSegment(url.PathEscape(ref)) {
			return nil, fmt.Errorf("%q is not a reference", ref)
		}
		prefix = "/release/" + function + "/" + url.PathEscape(ref)
	}
	gateway.RawPath = strings.TrimRight(gateway.EscapedPath(), "/") + prefix + u.EscapedPath()
	gateway.Path, err = url.PathUnescape(gateway.RawPath)
	gateway.RawQuery = u.RawQuery
	return gateway, err
}

// InHost spells a whole major version, such as "^2", as a host's name can have it.
func InHost(ref string) string {
	if major, ok := strings.CutPrefix(ref, "^"); ok && major != "" && strings.Trim(major, "0123456789") == "" {
		return "v" + major
	}
	return ref
}

// Below returns any URL with a target added. Its errors do not quote either.
func Below(base, target string) (*url.URL, error) {
	u, err := url.Parse(base)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("the URL must have the form http[s]://HOST[:PORT][/PATH][?QUERY]")
	}
	if target == "" {
		return u, nil
	}
	more, err := parseTarget(target)
	if err != nil {
		return nil, err
	}
	u.RawPath, u.RawQuery = strings.TrimRight(u.EscapedPath(), "/")+more.EscapedPath(), strings.Trim(u.RawQuery+"&"+more.RawQuery, "&")
	u.Path, err = url.PathUnescape(u.RawPath)
	return u, err
}

// ParseBase reads a gateway's URL. Its errors do not quote it, as it may hold
// a password.
func ParseBase(base string) (*url.URL, error) {
	u, err := url.Parse(base)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the base URL must have the form http[s]://HOST[:PORT][/PATH]")
	}
	return u, nil
}

// Authorize sends the credentials in r's URL as an [http.Client] would; a
// transport ignores them. It leaves the original header unchanged.
func Authorize(r *http.Request) {
	if user := r.URL.User; user != nil && r.Header["Authorization"] == nil {
		password, _ := user.Password()
		r.Header = r.Header.Clone()
		r.SetBasicAuth(user.Username(), password)
	}
}

func parseTarget(target string) (*url.URL, error) {
	if target == "" {
		return &url.URL{Path: "/"}, nil
	}
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	u, err := url.ParseRequestURI(target)
	switch {
	case err != nil:
		return nil, fmt.Errorf("bad path or query: %w", errors.Unwrap(err))
	case strings.ContainsAny(u.RawQuery, " #"):
		return nil, errors.New("the query holds an unescaped space or '#'")
	case HasDotSegment(u.EscapedPath()):
		// A gateway that cleans paths would hand the call to another function.
		return nil, fmt.Errorf("path %q has a dot segment", u.Path)
	}
	return u, nil
}

// A Route is the start of a path that names a function: /function/NAME, or else
// /release/NAME, after which a reference may follow.
type Route struct {
	// Name is still escaped, and may be NAME-REF unless Release.
	Name    string
	Release bool
}

// Cut takes the route off the front of an escaped path.
func Cut(path string) (r Route, rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, "/function/")
	if !ok {
		rest, ok = strings.CutPrefix(path, "/release/")
		r.Release = ok
	}
	if !ok {
		return r, path, false
	}
	r.Name, _, _ = strings.Cut(rest, "/")
	return r, rest[len(r.Name):], true
}
