package answers

import (
	"net/http"
	"regexp"

	"github.com/fnmesh/fnmesh/routing/internal/header"
)

// SkipLapsed is why a kept call is not compared when the baseline has stopped serving it.
const SkipLapsed = "the baseline no longer answers a kept call as it did, as when a token has expired"

// A Gist is what is remembered of the answer to a kept call.
type Gist struct {
	status int
	media  string
	bytes  int64 // -1 if it is not known
}

// GistOf returns that of an answer.
func GistOf(resp *http.Response) Gist {
	return Gist{resp.StatusCode, header.MediaType(resp.Header), resp.ContentLength}
}

// These find the words of an answer that turns its caller away, whatever its status.
var (
	loginPage = regexp.MustCompile(`(?i)(session|token|link).{0,12}expired|type=.?password`)
	refusal   = regexp.MustCompile(`(?i)expired|auth(en|ori[sz]|\b|_)|(sign|log)(ged|ed)?.?in\b|forbidden|denied|invalid|\b40[13]\b|"errors?"\s*:\s*("[^"]|\[\s*[^\]\s]|\{)`)
)

// Lapsed reports whether a later answer to the same call is of another kind, so that two
// revisions could agree in it and show nothing.
func (g Gist) Lapsed(a Answer) bool {
	switch {
	case a.Status/100 != 2:
		return true
	case g.status == http.StatusOK && g.media != a.media():
		return true
	case int64(len(a.Body)) == g.bytes:
		return false
	case len(a.Body) < 1<<10:
		return refusal.Match(a.Body) || loginPage.Match(a.Body)
	}
	return g.media == "text/html" && loginPage.Match(a.Body)
}
