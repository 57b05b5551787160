// Package assets finds the revision that has a file of an earlier or later build. It knows
// such a file by the hash in its name.
//
// Searches that find nothing are rationed to 10 and then one a minute for each address, and 60 and
// then one a second for each function. A revision that has not served for 5 minutes is asked ever
// more seldom, down to once in 8 hours. Browsers have a ration of their own.
package assets

import (
	"net/http"
	"path"
	"regexp"
	"strings"

	"github.com/fnmesh/fnmesh/routing/internal/header"
)

// IsMiss reports whether an answer says that there is no such asset. The server of a
// single-page app says so with the app's page.
func IsMiss(resp *http.Response) bool {
	return resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusOK && header.MediaType(resp.Header) == "text/html"
}

// IsOfAnotherBuild reports whether Next.js has refused a call for a page's data or for a server
// action, each of which only the build that made the page knows.
func IsOfAnotherBuild(path string, resp *http.Response) bool {
	return resp.Header["X-Nextjs-Action-Not-Found"] != nil || resp.StatusCode == http.StatusNotFound && IsPageData(path)
}

// IsPageData reports whether a path is that of a page's data in Next.js, which names one build.
func IsPageData(path string) bool { return strings.Contains(path, "/_next/data/") }

var (
	// hex is what webpack, Parcel, Rails and Django write.
	hex  = regexp.MustCompile(`(?:^|[-._~])([0-9a-f]{8,})(?:$|[-._~])`)
	date = regexp.MustCompile(`^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$`)
	// short is what Vite, Rollup and esbuild write, which words can look like.
	short = regexp.MustCompile(`(?:^|[-.])([-\w]{8})$`)
	word  = regexp.MustCompile(`^[A-Za-z][a-z]+$`)
	words = regexp.MustCompile(`^[A-Za-z][a-z]+(([-_][A-Za-z]?|[A-Z])[a-z]+)*([-_]?v?\d+)?$|^([-_]?\d+)+$|^[a-z]?[-_][a-z]+$`)
)

// IsHashed reports whether a path is that of a script, style, font or wasm file whose name
// changes with its content.
func IsHashed(file string) bool {
	extension := path.Ext(file)
	switch extension {
	case ".js", ".mjs", ".css", ".woff", ".woff2", ".ttf", ".otf", ".eot", ".wasm":
	default:
		return false
	}
	folder, name := path.Split(strings.TrimSuffix(file, extension))
	if strings.Contains(folder, "/_next/static/") || strings.Contains(folder, "/_app/immutable/") {
		return true // all that Next.js and SvelteKit put there is of one build
	}
	if m := hex.FindStringSubmatch(name); m != nil && !date.MatchString(m[1]) {
		return true
	}
	m := short.FindStringSubmatch(strings.TrimSuffix(strings.TrimSuffix(name, ".min"), ".chunk"))
	switch {
	case m == nil || word.MatchString(m[1]):
		return false
	case strings.HasSuffix(folder, "/assets/") && m[0] != m[1] && strings.ToLower(m[1]) != m[1]:
		return true // where Vite puts them, even one that reads as two words
	}
	return !words.MatchString(m[1])
}
