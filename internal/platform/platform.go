// Package platform holds what the sources for OpenFaaS and Kubernetes share:
// the labels that mark a revision, and how deployments become functions. A
// deployment is thus the same revision whichever of the two finds it.
package platform

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/address"
	"github.com/fnmesh/fnmesh/revision"
)

// The labels, and the annotations, that describe a revision on a platform.
const (
	FunctionLabel      = "fnmesh.function"
	TagLabel           = "fnmesh.tag"       // overrides the image's tag
	CandidateLabel     = "fnmesh.candidate" // "true" for a candidate
	PublicLabel        = "fnmesh.public"    // "false" on all of a function's revisions hides it, unless a file names it
	DeployedAnnotation = "fnmesh.deployed"  // RFC 3339; a creation time does not move on update
	UsesAnnotation     = "fnmesh.uses"      // see [ParseUses]
)

// A Deployment is something that a platform runs.
type Deployment struct {
	// Name is the platform's name for it, and Origin the one for messages.
	Name, Origin string
	// Function and Tag are what the platform's own conventions say that it is.
	// Our labels override them.
	Function, Tag string
	// Standalone is the name that its function has if nothing gives it another.
	// A name of the form NAME-VERSION is adopted as a revision of NAME.
	Standalone string

	Image               string
	Labels, Annotations map[string]string
	Created             time.Time
	Endpoints           []string

	// Ready says that it has a working replica, and Idle that it wants none.
	Ready, Idle bool
	// Worked is when it was last ready or idle, if the platform remembers.
	Worked time.Time
}

var functionName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Revision returns the revision that d is, and the name of its function. It
// refuses what a router would, since one such revision would otherwise hold up
// every other function's updates.
func (d Deployment) Revision() (function string, r revision.Revision, err error) {
	r = revision.Revision{
		Tag:        cmp.Or(d.Labels[TagLabel], d.Tag),
		Image:      d.Image,
		Deployed:   d.Created,
		Labels:     d.Labels,
		Candidate:  d.Labels[CandidateLabel] == "true",
		Deployment: d.Name,
		Endpoints:  d.Endpoints,
	}
	if at, err := time.Parse(time.RFC3339, d.Annotations[DeployedAnnotation]); err == nil {
		r.Deployed = at
	}
	if r.Uses, err = ParseUses(d.Annotations[UsesAnnotation]); err != nil {
		return "", r, err
	}
	set, err := revision.NewSet([]revision.Revision{r}, nil)
	if err != nil {
		return "", r, err
	}
	r.Tag, r.Origin = set.All()[0].Tag, d.Origin

	function = cmp.Or(d.Labels[FunctionLabel], d.Function, adopt(d.Standalone, r.Tag))
	if !functionName.MatchString(function) || !address.IsName(function) {
		return "", r, fmt.Errorf("function name %q: use up to 253 letters, digits, '-', '_' and '.', and start with a letter or digit", function)
	}
	return function, r, nil
}

// asLabel spells a tag as people do in a DNS label, which has no room for '.'
// or '_'.
var asLabel = strings.NewReplacer(".", "-", "_", "-")

// adopt returns NAME if name is NAME-TAG, and otherwise all of name. "latest"
// is no version: it is what every untagged image has.
func adopt(name, tag string) string {
	function, ok := strings.CutSuffix(name, "-"+strings.ToLower(asLabel.Replace(tag)))
	if !ok || function == "" || tag == "latest" {
		return name
	}
	return function
}
