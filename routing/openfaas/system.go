package openfaas

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/platform"
	"github.com/fnmesh/fnmesh/revision"
)

// maxRequest bounds the body of a request to the API. It fits the largest secret
// that Kubernetes takes, sent both as text and in base64.
const maxRequest = 4 << 20

// A session is one request to the API, from a caller whom the platform knows.
type session struct {
	*handler
	w      http.ResponseWriter
	r      *http.Request
	client *Client // has the caller's credentials

	// What the platform lists for this caller.
	statuses  []status
	functions platform.Functions
}

// systemRoutes lists what is served. Nothing else reaches the platform, which has
// paths under /system that ask for no credentials.
func (h *handler) systemRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]func(*session) error{
		"GET /system/functions":              (*session).list,
		"POST /system/functions":             (*session).deploy,
		"PUT /system/functions":              (*session).deploy,
		"DELETE /system/functions":           (*session).remove,
		"GET /system/function/{name}":        (*session).describe,
		"POST /system/scale-function/{name}": (*session).scale,
		"GET /system/logs":                   (*session).logs,
		"/system/secrets":                    (*session).secrets,
		"GET /system/info":                   (*session).passOn,
		"GET /system/namespaces":             (*session).passOn,
		"/": func(*session) error {
			return refuse(http.StatusNotImplemented, "fnmesh does not serve this request: send it to OpenFaaS itself")
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s := &session{handler: h, w: w, r: r}
			err := s.logIn()
			if err == nil {
				err = serve(s)
			}
			if err != nil {
				s.fail(err)
			}
		})
	}
	return mux
}

// logIn lists the functions as the caller, which tries their credentials before
// anything else is read or told.
func (s *session) logIn() (err error) {
	client := s.anonymous
	if client.authorization = s.r.Header.Get("Authorization"); client.authorization == "" {
		return refuse(http.StatusUnauthorized, "")
	}
	s.client = &client
	s.statuses, err = client.statuses(s.r.Context(), client.options.Namespace)
	switch refused := new(refusal); {
	case errors.As(err, &refused) && (refused.status == http.StatusUnauthorized || refused.status == http.StatusForbidden):
		return refuse(refused.status, "%s", http.StatusText(refused.status))
	case err != nil:
		return errors.New(err.Error()) // no refusal: its text is not for a stranger
	}
	s.functions = client.group(new(platform.Catalog), s.statuses)
	return s.checkNamespace(s.r.URL.Query().Get("namespace"))
}

func (s *session) checkNamespace(namespace string) error {
	if namespace != "" && namespace != s.namespace {
		return refuse(http.StatusBadRequest, "fnmesh serves the namespace %s, not %.70q", s.namespace, namespace)
	}
	return nil
}

// fail answers in plain text, which faas-cli prints.
func (s *session) fail(err error) {
	switch refused := new(refusal); {
	case !errors.As(err, &refused):
		if s.r.Context().Err() == nil {
			s.anonymous.options.Logger.Warn("a request to the OpenFaaS API failed", "error", err)
		}
		http.Error(s.w, "OpenFaaS did not answer; the log of the fnmesh gateway says why", http.StatusBadGateway)
	case refused.status == http.StatusUnauthorized:
		s.w.Header().Set("WWW-Authenticate", `Basic realm="Restricted"`)
		http.Error(s.w, "invalid credentials", refused.status)
	default:
		http.Error(s.w, refused.message, refused.status)
	}
}

// read decodes the request's body, and checks the namespace that this sets.
func (s *session) read(into any, namespace *string) error {
	err := json.NewDecoder(http.MaxBytesReader(s.w, s.r.Body, maxRequest)).Decode(into)
	if errors.As(err, new(*http.MaxBytesError)) {
		return refuse(http.StatusRequestEntityTooLarge, "the request is over %d MiB", maxRequest>>20)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "the request is not the JSON that faas-cli sends: %v", err)
	}
	err = s.checkNamespace(*namespace)
	*namespace = s.client.options.Namespace
	return err
}

func (s *session) answer(value any) error {
	s.w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(s.w).Encode(value) // the caller has left
	return nil
}

// deploy serves PUT and POST alike, since the tag says whether a revision is new.
func (s *session) deploy() error {
	var req deployRequest
	if err := s.read(&req, &req.Namespace); err != nil {
		return err
	}
	// A name that already ends in the tag is read as a list would read it.
	function, r, err := platform.Deployment{Standalone: req.Service, Image: req.Image, Labels: req.Labels}.Revision()
	if function == req.Service && req.Labels[platform.FunctionLabel] == "" && strings.Contains(r.Tag, ".") {
		function = strings.TrimSuffix(function, "-"+r.Tag)
	}
	if err == nil {
		_, req.Labels, err = Spec{Function: function, Image: req.Image, Labels: req.Labels}.identify()
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "%v", err)
	}
	if r, err = s.client.deploy(s.r.Context(), function, r.Tag, req.settings); err != nil {
		return err
	}
	return s.accept(func() bool {
		routed, ok := s.routed(function, r.Tag)
		return ok && routed.Deployed.Equal(r.Deployed)
	})
}

func (s *session) remove() error {
	var req struct{ FunctionName, Namespace string }
	if err := s.read(&req, &req.Namespace); err != nil {
		return err
	}
	function, r, err := s.exactly(req.FunctionName)
	if err == nil {
		err = s.client.remove(s.r.Context(), r)
	}
	if err != nil {
		return err
	}
	return s.accept(func() bool {
		routed, _ := s.routed(function, r.Tag)
		return routed.Deployed.IsZero() // a file may still list it
	})
}

// routed returns a revision as the router knows it.
func (s *session) routed(function, tag string) (revision.Revision, bool) {
	return cmp.Or(s.router.Table().Revisions(function), new(revision.Set)).Lookup(tag)
}

// accept answers a change once the router has it, so that the caller's next
// command sees it too. The change stands even if the router is slow.
func (s *session) accept(arrived func() bool) error {
	select {
	case s.client.stale <- struct{}{}:
	default:
	}
	eventually(s.r.Context(), 5*time.Millisecond, arrived)
	s.w.WriteHeader(http.StatusAccepted)
	return nil
}

func (s *session) scale() error {
	var req struct {
		ServiceName string `json:"serviceName"`
		Namespace   string `json:"namespace,omitempty"`
		Replicas    uint64 `json:"replicas"`
	}
	if err := s.read(&req, &req.Namespace); err != nil {
		return err
	}
	_, r, err := s.exactly(s.r.PathValue("name"))
	if err != nil {
		return err
	}
	req.ServiceName = r.Deployment
	return s.forward("/system/scale-function/"+r.Deployment, url.Values{}, req)
}

func (s *session) logs() error {
	query := s.r.URL.Query()
	_, r, err := s.reached(query.Get("name"))
	if err != nil {
		return err
	}
	query.Set("name", r.Deployment)
	return s.forward(s.r.URL.Path, query, nil)
}

func (s *session) secrets() error {
	if s.r.Method == http.MethodGet {
		return s.passOn()
	}
	var req struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace,omitempty"`
		Value     string `json:"value,omitempty"`
		RawValue  []byte `json:"rawValue,omitempty"`
	}
	if err := s.read(&req, &req.Namespace); err != nil {
		return err
	}
	return s.forward(s.r.URL.Path, url.Values{}, req)
}

func (s *session) passOn() error { return s.forward(s.r.URL.Path, s.r.URL.Query(), nil) }

// forward makes a request in the served namespace, and streams its answer back.
func (s *session) forward(path string, query url.Values, payload any) (err error) {
	if namespace := s.client.options.Namespace; namespace != "" {
		query.Set("namespace", namespace)
	}
	var body []byte
	if payload != nil {
		body, _ = json.Marshal(payload) // cannot fail
	}
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Path, p.Out.URL.RawPath, p.Out.URL.RawQuery = path, "", query.Encode()
			p.SetURL(s.client.gateway)
			p.Out.Header = http.Header{"Authorization": {s.client.authorization}, "Content-Type": {"application/json"}}
			p.Out.Body, p.Out.ContentLength, p.Out.TransferEncoding = http.NoBody, int64(len(body)), nil
			if body != nil {
				p.Out.Body = io.NopCloser(bytes.NewReader(body))
			}
		},
		Transport:    s.client.http.Transport,
		ErrorLog:     slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn), // the caller sees a stream break
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, failure error) { err = failure },
	}).ServeHTTP(s.w, s.r)
	return err
}
