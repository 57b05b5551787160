package openfaas

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/fnmesh/fnmesh/internal/platform"
	"github.com/fnmesh/fnmesh/revision"
)

// A Spec is a revision to deploy. Only Function and Image are required.
type Spec struct {
	// Function is the function that it is a revision of.
	Function string
	// Image is the container image, which must have been pushed.
	Image string
	// Tag names the revision. The default is the tag of Image.
	Tag string
	// Candidate deploys it without moving anybody to it. See
	// [revision.Revision].
	Candidate bool
	// Namespace applies if the client's [Options] name none.
	Namespace string

	// The rest are passed on to OpenFaaS, and mean what they do in stack.yml.
	Process                string // fprocess
	Environment            map[string]string
	Secrets, Constraints   []string
	Labels, Annotations    map[string]string
	Limits, Requests       Resources
	ReadOnlyRootFilesystem bool
}

// Resources are amounts in the provider's notation, such as "128Mi" and "100m".
// An empty one is left to the provider.
type Resources struct {
	Memory string `json:"memory,omitempty"`
	CPU    string `json:"cpu,omitempty"`
}

func (r Resources) encode() json.RawMessage {
	if r == (Resources{}) {
		return nil
	}
	data, _ := json.Marshal(r) // cannot fail
	return data
}

// deployRequest is faas-provider's FunctionDeployment.
type deployRequest struct {
	Service string `json:"service"`
	settings
}

// settings are what a deploy sends and a list returns.
type settings struct {
	Image                  string            `json:"image"`
	Namespace              string            `json:"namespace,omitempty"`
	EnvProcess             string            `json:"envProcess,omitempty"`
	EnvVars                map[string]string `json:"envVars,omitempty"`
	Constraints            []string          `json:"constraints,omitempty"`
	Secrets                []string          `json:"secrets,omitempty"`
	Labels                 map[string]string `json:"labels"`
	Annotations            map[string]string `json:"annotations"`
	Limits                 json.RawMessage   `json:"limits,omitempty"`
	Requests               json.RawMessage   `json:"requests,omitempty"`
	ReadOnlyRootFilesystem bool              `json:"readOnlyRootFilesystem,omitempty"`
}

// communityLimit is the most functions that OpenFaaS Community Edition runs.
const communityLimit = 15

// Deploy deploys a revision beside the others of its function, under the name
// that [revision.DeploymentName] gives. If the function has that tag already,
// its deployment is updated and becomes the last deployed. Deploy never
// replaces any other.
//
// Only a function's first revision is triggered by its annotations "topic" and
// "schedule" at once. A later one waits for [Client.MoveTriggers].
//
// It returns once the gateway has accepted the revision, which may be before it
// is ready. Any answer but 202 may be a proxy's, so it then looks for the
// revision in the gateway's list.
func (c *Client) Deploy(ctx context.Context, spec Spec) (r revision.Revision, err error) {
	tag, labels, err := spec.identify()
	if err == nil {
		r, err = c.deploy(ctx, spec.Function, tag, settings{
			Image:                  spec.Image,
			Namespace:              cmp.Or(c.options.Namespace, spec.Namespace),
			EnvProcess:             spec.Process,
			EnvVars:                spec.Environment,
			Constraints:            spec.Constraints,
			Secrets:                spec.Secrets,
			Labels:                 labels,
			Annotations:            spec.Annotations,
			Limits:                 spec.Limits.encode(),
			Requests:               spec.Requests.encode(),
			ReadOnlyRootFilesystem: spec.ReadOnlyRootFilesystem,
		})
	}
	if err != nil {
		return revision.Revision{}, fmt.Errorf("deploying %s: %w", spec.Function, err)
	}
	return r, nil
}

// deploy takes settings with the labels that [Spec.identify] gives.
func (c *Client) deploy(ctx context.Context, function, tag string, s settings) (r revision.Revision, err error) {
	existing, err := c.statuses(ctx, s.Namespace)
	if err != nil {
		return r, err
	}
	method, name := http.MethodPost, revision.DeploymentName(function, tag)
	revisions := c.group(new(platform.Catalog), existing)[function]
	if i := slices.IndexFunc(revisions, func(r revision.Revision) bool { return r.Tag == tag }); i >= 0 {
		method, name = http.MethodPut, revisions[i].Deployment
	} else if slices.ContainsFunc(existing, func(e status) bool { return e.Name == name }) {
		return r, refuse(http.StatusConflict, "revision %s needs the name %s, which belongs to another function or revision", tag, name)
	}

	s = s.asWritten()
	if s.hasTriggers() {
		s = s.recorded()
	}
	if !startsTriggered(tag, s, revisions, byName(existing)) {
		s = s.withTriggersOff()
	}

	now := time.Now().UTC().Format(time.RFC3339Nano)
	s.Annotations = with(s.Annotations, platform.DeployedAnnotation, now)
	listed := func() bool {
		statuses, _ := c.statuses(ctx, s.Namespace) // a failure shows nothing either
		return slices.ContainsFunc(statuses, func(e status) bool { return e.Name == name && e.Annotations[platform.DeployedAnnotation] == now })
	}
	var refused *refusal
	switch _, code, err := c.do(ctx, method, "functions", within(s.Namespace), deployRequest{name, s}); {
	case errors.As(err, &refused) && method == http.MethodPost && len(existing) == communityLimit:
		return r, refuse(refused.status, "%v; OpenFaaS Community Edition runs at most %d functions, and each revision is one: remove or prune some", refused, communityLimit)
	case err != nil:
		return r, err
	case code != http.StatusAccepted && !eventually(ctx, 200*time.Millisecond, listed):
		return r, refuse(http.StatusBadGateway, "the answer was %d, but OpenFaaS does not list this deploy of %s: check any proxy in front of it", code, name)
	}
	if s.hasTriggers() && !s.triggered() {
		c.options.Logger.Info("its topic and schedule are off until a running fnmesh gateway gives it the general calls", "deployment", name)
	}
	_, r, err = c.deployment(status{Name: name, settings: s}).Revision()
	return r, err
}

// with returns a copy of m, which may be nil, with one entry set.
func with(m map[string]string, key, value string) map[string]string {
	out := make(map[string]string, len(m)+1)
	maps.Copy(out, m)
	out[key] = value
	return out
}

// labelValue is what Kubernetes, under OpenFaaS, accepts.
var labelValue = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)

// identify checks a spec, and returns its tag and the labels by which a list
// will know it again.
func (s Spec) identify() (tag string, labels map[string]string, err error) {
	image, err := revision.ParseImage(s.Image)
	if err != nil {
		return "", nil, err
	}
	tag = cmp.Or(s.Tag, s.Labels[platform.TagLabel], image.RevisionTag())

	ours := map[string]string{
		platform.FunctionLabel: s.Function,
		// Written even if false, for a provider whose updates only add labels.
		platform.CandidateLabel: strconv.FormatBool(s.Candidate || s.Labels[platform.CandidateLabel] == "true"),
	}
	// An image's tag may be too long for a label, and needs none.
	if tag != image.RevisionTag() || labelValue.MatchString(tag) {
		ours[platform.TagLabel] = tag
	}
	for _, key := range slices.Sorted(maps.Keys(ours)) {
		if !labelValue.MatchString(ours[key]) {
			return "", nil, fmt.Errorf("%q cannot be the label %s: use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", ours[key], key)
		}
	}
	labels = map[string]string{}
	maps.Copy(labels, s.Labels)
	delete(labels, platform.TagLabel)
	maps.Copy(labels, ours)
	return tag, labels, nil
}
