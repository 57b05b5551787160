// Package faastest is a stand-in for an OpenFaaS gateway, written from the wire
// contract of openfaas/faas-provider. It shares no type with the client that it
// tests, and refuses fields that the contract lacks.
package faastest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"time"
)

// The credentials that the gateway's API asks for, and its default namespace.
const (
	User      = "admin"
	Password  = "s3cret"
	Namespace = "openfaas-fn"
)

// Settings are the fields that a deploy sends and a list returns.
type Settings struct {
	Image                  string            `json:"image"`
	Namespace              string            `json:"namespace,omitempty"`
	EnvProcess             string            `json:"envProcess,omitempty"`
	EnvVars                map[string]string `json:"envVars,omitempty"`
	Constraints            []string          `json:"constraints,omitempty"`
	Secrets                []string          `json:"secrets,omitempty"`
	Labels                 map[string]string `json:"labels,omitempty"`
	Annotations            map[string]string `json:"annotations,omitempty"`
	Limits                 map[string]string `json:"limits,omitempty"`
	Requests               map[string]string `json:"requests,omitempty"`
	ReadOnlyRootFilesystem bool              `json:"readOnlyRootFilesystem,omitempty"`
}

// A Function is one entry in the gateway's list.
type Function struct {
	Name string `json:"name"`
	Settings
	Replicas          uint64    `json:"replicas,omitempty"`
	AvailableReplicas uint64    `json:"availableReplicas,omitempty"`
	CreatedAt         time.Time `json:"createdAt"`
}

// Quirks are the ways in which installations differ.
type Quirks struct {
	// Faasd leaves availableReplicas out of the list, and answers a deploy 200.
	Faasd bool
	// Limit is the most functions that can be deployed, if it is not 0.
	Limit int
	// LosesDeploys answers a deploy with an empty 200 and does nothing, as a
	// misdirected proxy may.
	LosesDeploys bool
	// HidesSettings reports only a function's image, labels and annotations. The
	// contract makes the rest optional.
	HidesSettings bool
}

// A Gateway serves the API that faas-cli uses, and answers a call to
// /function/NAME/REST with "IMAGE /REST". What is deployed through its API is
// ready at once.
type Gateway struct {
	*httptest.Server

	mu        sync.Mutex
	functions map[string]Function // by NAME.NAMESPACE
	secrets   map[Secret]bool
	queue     []Queued
	failure   int
	quirks    Quirks
}

// Start starts a gateway on loopback. The caller closes it.
func Start() *Gateway {
	g := &Gateway{functions: map[string]Function{}, secrets: map[Secret]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /system/functions", g.api(g.list))
	mux.HandleFunc("POST /system/functions", g.api(g.deploy))
	mux.HandleFunc("PUT /system/functions", g.api(g.deploy))
	mux.HandleFunc("DELETE /system/functions", g.api(g.remove))
	mux.HandleFunc("GET /system/function/{name}", g.api(g.describe))
	mux.HandleFunc("POST /system/scale-function/{name}", g.api(g.scale))
	mux.HandleFunc("GET /system/logs", g.api(g.logs))
	mux.HandleFunc("/system/secrets", g.api(g.secret))
	mux.HandleFunc("GET /system/namespaces", g.api(answer(`["`+Namespace+`"]`)))
	mux.HandleFunc("GET /system/info", g.api(answer(`{"provider": {"provider": "faastest", "version": {}}, "version": {}}`)))
	mux.HandleFunc("POST /async-function/{name}", g.enqueue)
	mux.HandleFunc("POST /async-function/{name}/{rest...}", g.enqueue)
	mux.HandleFunc("/function/{name}", g.call)
	mux.HandleFunc("/function/{name}/{rest...}", g.call)
	g.Server = httptest.NewServer(cleanPaths(mux))
	return g
}

// Put adds or replaces a function, as if another tool had deployed it.
func (g *Gateway) Put(f Function) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f.Namespace = cmp.Or(f.Namespace, Namespace)
	g.functions[f.Name+"."+f.Namespace] = f
}

// Functions returns what is deployed, by NAME.NAMESPACE.
func (g *Gateway) Functions() map[string]Function {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.functions)
}

// Fail makes the API answer with a status, or work again if it is 0. Calls to
// functions are not affected.
func (g *Gateway) Fail(status int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failure = status
}

// SetQuirks makes the gateway behave as another kind of installation.
func (g *Gateway) SetQuirks(quirks Quirks) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.quirks = quirks
}

func (g *Gateway) api(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		switch user, password, _ := r.BasicAuth(); {
		case user != User || password != Password:
			http.Error(w, "invalid credentials", http.StatusUnauthorized)
		case g.failure != 0:
			http.Error(w, "the provider is away", g.failure)
		default:
			handle(w, r)
		}
	}
}

func (g *Gateway) list(w http.ResponseWriter, r *http.Request) {
	list := slices.DeleteFunc(slices.AppendSeq([]Function{}, maps.Values(g.functions)), func(f Function) bool {
		return f.Namespace != cmp.Or(r.URL.Query().Get("namespace"), Namespace)
	})
	for i, f := range list {
		list[i] = g.report(f)
		if g.quirks.Faasd {
			list[i].AvailableReplicas = 0
		}
	}
	_ = json.NewEncoder(w).Encode(list) // the client notices
}

// report returns what the API tells of a function.
func (g *Gateway) report(f Function) Function {
	if g.quirks.HidesSettings {
		f.Settings = Settings{Image: f.Image, Namespace: f.Namespace, Labels: f.Labels, Annotations: f.Annotations}
	}
	return f
}

var (
	dnsLabel   = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	labelValue = regexp.MustCompile(`^(\w([\w.-]{0,61}\w)?)?$`)
)

func (g *Gateway) deploy(w http.ResponseWriter, r *http.Request) {
	var req struct {
		Service string `json:"service"`
		Settings
	}
	if !decode(w, r, &req) {
		return
	}
	req.Namespace = cmp.Or(req.Namespace, Namespace)
	key := req.Service + "." + req.Namespace
	f, exists := g.functions[key]
	badValue := func(value string) bool { return !labelValue.MatchString(value) }
	switch {
	case g.quirks.LosesDeploys:
	case !dnsLabel.MatchString(req.Service) || slices.ContainsFunc(slices.Collect(maps.Values(req.Labels)), badValue):
		http.Error(w, "invalid name or label", http.StatusBadRequest)
	case exists && r.Method == http.MethodPost:
		http.Error(w, "already exists", http.StatusConflict)
	case !exists && r.Method == http.MethodPut:
		http.Error(w, "not found", http.StatusNotFound)
	case !exists && g.quirks.Limit > 0 && len(g.functions) >= g.quirks.Limit:
		http.Error(w, "refused", http.StatusBadRequest)
	default:
		if !exists {
			f = Function{Name: req.Service, Replicas: 1, AvailableReplicas: 1, CreatedAt: time.Now().Truncate(time.Second)}
		}
		f.Settings = req.Settings
		if g.functions[key] = f; !g.quirks.Faasd {
			w.WriteHeader(http.StatusAccepted)
		}
	}
}

func (g *Gateway) remove(w http.ResponseWriter, r *http.Request) {
	var req struct {
		FunctionName string `json:"functionName"`
		Namespace    string `json:"namespace"`
	}
	if !decode(w, r, &req) {
		return
	}
	if f, ok := g.find(w, req.FunctionName, req.Namespace); ok {
		delete(g.functions, f.Name+"."+f.Namespace)
		w.WriteHeader(http.StatusAccepted)
	}
}

func decode(w http.ResponseWriter, r *http.Request, into any) bool {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
	return err == nil
}
