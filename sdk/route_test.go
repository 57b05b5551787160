package sdk_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/contract"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/sdk"
	"github.com/fnmesh/fnmesh/sdk/sdktest"
)

type ask struct {
	ID    string     `path:"id"`
	City  []string   `query:"city"`
	Seats *int8      `query:"seats"`
	Since time.Time  `query:"since"`
	Cheap bool       `query:"cheap"`
	Lang  string     `header:"accept-language"`
	Hops  []uint     `header:"X-Hops"`
	From  netip.Addr `header:"X-From"`
}

type rename struct {
	ID    int    `path:"id"`
	Title string `json:"title"`
}

var (
	getShow    = sdk.Define[ask, ask]("catalog", sdk.Route("GET /shows/{id}"))
	renameShow = sdk.Define[rename, rename]("catalog", sdk.Route("PUT /shows/{id}"))
)

// alone returns a client at which a handler is every function.
func alone(t *testing.T, name string, handler http.Handler) *retry.Client {
	return &retry.Client{BaseURL: serve(t, http.StripPrefix("/function/"+name, handler))}
}

func TestParametersAreBound(t *testing.T) {
	base := serve(t, sdk.Mux(getShow.Handle(echo[ask], quiet), renameShow.Handle(echo[rename], quiet)))
	got := send("GET", base+"/shows/a%2Fb?city=Oslo&city=&seats=0&since=2020-01-02T03:04:05Z&cheap=1&other=x", "",
		"Accept-Language", "nb", "Accept-Language", "en", "X-Hops", "1, 2", "X-Hops", "3", "X-From", "::1")
	assert.JSONEq(t, `{"ID": "a/b", "City": ["Oslo", ""], "Seats": 0, "Since": "2020-01-02T03:04:05Z", "Cheap": true, "Lang": "nb, en", "Hops": [1, 2, 3], "From": "::1"}`, got.body)
	send("GET", base+"/shows/7?seats=", "").want(t, http.StatusOK, `"Seats":null`)

	for query, cause := range map[string]string{
		"seats=128": `\"seats\": expected an integer in its range`, "cheap=maybe": "true or false", "since=today": `\"since\"`,
		"cheap=1&cheap=0": "more than once", "city=%zz": "invalid query", "city=a;b": "invalid query",
	} {
		send("GET", base+"/shows/7?"+query, "").want(t, http.StatusBadRequest, cause)
	}
	send("PUT", base+"/shows/seven", "{}").want(t, http.StatusBadRequest, `path parameter \"id\"`)

	t.Run("and the body cannot set one", func(t *testing.T) {
		send("PUT", base+"/shows/7", `{"ID": 8, "title": "Cats"}`).want(t, http.StatusOK, `{"ID":7,"title":"Cats"}`)
		send("GET", base+"/shows/7", `{"Lang": "admin"}`).want(t, http.StatusOK, `"Lang":""`)
	})
}

func TestAParameterTravelsOnlyInItsPlace(t *testing.T) {
	client := alone(t, "catalog", sdk.Handle(func(_ context.Context, e sdk.Event[string]) (rename, error) {
		return rename{1, e.Method + " " + e.Path + " " + e.Body}, nil
	}))
	got, err := renameShow.CallWith(t.Context(), client, rename{7, "Cats"})
	require.NoError(t, err)
	assert.Equal(t, `PUT /shows/7 {"title":"Cats"}`, strings.TrimSpace(got.Title))
}

func TestAParameterThatWouldChangeIsNotSent(t *testing.T) {
	client := alone(t, "catalog", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("it was sent") }))
	for _, in := range []ask{{}, {ID: ".."}, {ID: "."}, {ID: "/"}, {ID: "a/../b"}, {ID: "7", Lang: "a\r\nX-Admin: 1"}, {ID: "7", Lang: " nb"}} {
		_, err := getShow.CallWith(t.Context(), client, in)
		assert.ErrorContains(t, err, " parameter ", "%+v", in)
	}
}

func define[In any](options ...sdk.DefineOption) func() {
	return func() { sdk.Define[In, Movie]("catalog", options...) }
}

func TestMistakesPanicAtStartUp(t *testing.T) {
	type id struct {
		ID string `path:"id"`
	}
	other := sdk.Define[struct{}, struct{}]("other").Handle(echo[struct{}])
	for cause, mistake := range map[string]func(){
		"has no {id}":           define[id](sdk.Route("GET /shows")),
		"no field of the input": define[id](sdk.Route("GET /shows/{id}/{day}")),
		"a method in capitals":  define[id](sdk.Route("/shows/{id}")),
		"bad wildcard":          define[id](sdk.Route("GET /shows/x{id}")),
		"has no body":           define[Query](sdk.Route("GET /shows")),
		"behind a pointer":      define[*id](sdk.Route("GET /shows/{id}")),
		"not a reference":       define[Query](sdk.Ref("..")),
		"takes no options": define[struct {
			A string `query:"a,omitempty"`
		}](),
		"not map[string]string": define[struct {
			A map[string]string `query:"a"`
		}](),
		"not the caller's to set": define[struct {
			A string `header:"fnmesh-caller"`
		}](),
		"another field": define[struct {
			A, B string `query:"a"`
		}](),
		"would lose a part": define[struct {
			ID    string `query:"id"`
			Other string `json:"ID"`
		}](),
		"the header Baggage": define[struct {
			A string `header:"baggage"`
		}](),
		"the method PURGE": define[Query](sdk.Route("PURGE /")),
		"cannot tell the paths": func() {
			sdk.Mux(sdk.Define[id, id]("catalog", sdk.Route("GET /s/{id}")).Handle(echo[id]), sdk.Define[id, id]("catalog", sdk.Route("GET /s/{id...}")).Handle(echo[id]))
		},
		"from 400 to 599":    func() { sdk.DefineError[Query]("fine", 200) },
		"not a Definition's": func() { sdk.Mux(sdk.Handle(lookUp)) },
		"both catalog and":   func() { sdk.Mux(catalog.Handle(lookUp), other) },
		"conflicts with":     func() { sdk.Mux(catalog.Handle(lookUp), catalog.Handle(lookUp)) },
	} {
		func() {
			defer func() { assert.Contains(t, fmt.Sprint(recover()), cause) }()
			mistake()
		}()
	}
}

func TestADefinitionAnswersOnlyItsMethod(t *testing.T) {
	var runs atomic.Int64
	pay := func(context.Context, none) (int64, error) { return runs.Add(1), nil }
	plain, routed := sdk.Define[struct{}, int64]("pay").Handle(pay), sdk.Define[struct{}, int64]("pay", sdk.Route("POST /pay")).Handle(pay)
	outer := http.NewServeMux()
	outer.Handle("/any", plain)
	outer.Handle("/pay", routed)
	outer.Handle("DELETE /refund", plain)
	base := serve(t, outer)
	for _, url := range []string{serve(t, plain), serve(t, routed) + "/pay", serve(t, sdk.Mux(plain, routed)) + "/pay", base + "/any", base + "/pay"} {
		for _, method := range []string{"GET", "HEAD", "OPTIONS", "PUT"} {
			got := send(method, url, "")
			assert.Equal(t, http.StatusMethodNotAllowed, got.status, method, url)
			assert.Equal(t, "POST", got.header.Get("Allow"))
		}
		assert.Zero(t, runs.Load())
		send("POST", url, "").want(t, http.StatusOK, "1")
		runs.Store(0)
	}
	send("DELETE", base+"/refund", "").want(t, http.StatusOK, "1")
	send("POST", serve(t, routed)+"/other", "").want(t, http.StatusNotFound, "no such route")
}

func contractOf(t *testing.T, handler http.Handler) []byte {
	return []byte(send("GET", serve(t, handler)+"/_/contract", "", "Fnmesh-Contract", "?").body)
}

func TestMuxPublishesOneContractForAllItsRoutes(t *testing.T) {
	type renamed struct {
		ID   int    `path:"id"`
		Name string `json:"name"`
	}
	type moved struct {
		ID    int    `path:"id"`
		Title string `query:"title"`
	}
	get, put := getShow.Handle(echo[ask]), renameShow.Handle(echo[rename])
	before := contractOf(t, sdk.Mux(get, put))
	assert.Equal(t, string(before), string(contractOf(t, sdk.Mux(sdk.Mux(put), get))))
	for cause, after := range map[string]http.Handler{
		"title is gone":    sdk.Mux(get, sdk.Define[renamed, renamed]("catalog", sdk.Route("PUT /shows/{id}")).Handle(echo[renamed])),
		"PUT /shows/{id} ": sdk.Mux(get),
		"input":            sdk.Mux(get, sdk.Define[moved, moved]("catalog", sdk.Route("PUT /shows/{id}")).Handle(echo[moved])),
	} {
		report, err := contract.Compare(before, contractOf(t, after))
		require.NoError(t, err)
		assert.NotEmpty(t, report.Breaks, cause)
		assert.Contains(t, report.String(), cause)
	}

	t.Run("and a plain mux does not pass for one", func(t *testing.T) {
		plain := http.NewServeMux()
		plain.Handle("/", catalog.Handle(lookUp))
		plain.Handle("PUT /shows/{id}", put)
		report, err := contract.Compare(contractOf(t, plain), contractOf(t, plain))
		require.NoError(t, err)
		assert.Contains(t, report.String(), "serve them all by sdk.Mux")
	})
}

// resultOf returns the error of a call for an Out that is answered with this body.
func resultOf[Out any](t *testing.T, body string) error {
	client := alone(t, "pricing", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
	_, err := sdk.Define[struct{}, Out]("pricing").CallWith(t.Context(), client, struct{}{})
	return err
}

func TestAWrongAnswerIsNeverAZeroValue(t *testing.T) {
	type line struct {
		Cents int `json:"cents"`
	}
	type quote struct {
		line
		Lines  []line          `json:"lines"`
		ByName map[string]line `json:"by_name,omitempty"`
		Tax    *line           `json:"tax"`
		Tip    line            `json:"tip,omitzero"`
		Note   string          `json:"note,omitempty"`
	}
	for body, lacks := range map[string]string{
		``: "is empty", `null`: "is null", `{}`: `"cents"`, `{"price": 5, "lines": []}`: `"cents"`,
		`{"cents": null, "lines": []}`:                           `"cents"`,
		`{"cents": 5}`:                                           `"lines"`,
		`{"cents": 5, "lines": [{"cents": 1}, {}]}`:              `"lines[1].cents"`,
		`{"cents": 5, "lines": [null]}`:                          `"lines[0]"`,
		`{"cents": 5, "lines": [], "tax": {}}`:                   `"tax.cents"`,
		`{"cents": 5, "lines": [], "tip": {"sum": 1}}`:           `"tip.cents"`,
		`{"cents": 5, "lines": [], "by_name": {"a secret": {}}}`: `"by_name.*.cents"`,
	} {
		assert.ErrorContains(t, resultOf[quote](t, body), lacks, body)
	}
	for _, body := range []string{`{"cents": 0, "lines": null}`, `{"CENTS": 0, "lines": [{"cents": 0}], "tax": null, "tip": null, "more": 1}`} {
		assert.NoError(t, resultOf[quote](t, body), body)
	}
	assert.ErrorContains(t, resultOf[struct{ Sum big.Int }](t, `{"Sum": null}`), `"Sum"`)
	assert.ErrorContains(t, resultOf[[2]int](t, `[1]`), `"[1]"`)
	assert.ErrorContains(t, resultOf[int](t, `null`), "200 OK")
	assert.NoError(t, resultOf[struct{ Raw json.RawMessage }](t, `{"Raw": null}`))
	assert.Error(t, resultOf[int](t, ``))
	assert.Error(t, resultOf[int](t, `null`))
	assert.Error(t, resultOf[[]line](t, ``))
	assert.NoError(t, resultOf[int](t, `0`))
	assert.NoError(t, resultOf[*line](t, `null`))
	assert.NoError(t, resultOf[[]line](t, `null`))
	assert.NoError(t, resultOf[string](t, ``))
	assert.NoError(t, resultOf[struct{}](t, ``))
}

func TestAnEventLiteralNeverPanics(t *testing.T) {
	var e sdk.Event[Query]
	assert.Empty(t, e.PathValue("id")+e.RemoteAddr()+e.Cookie("a")+e.Query().Get("a")+e.Header.Get("A"))
	assert.Empty(t, e.Cookies())
}

func TestAPathValueDoesNotReachAnotherRoute(t *testing.T) {
	type id struct {
		ID string `path:"id"`
	}
	one, all := sdk.Define[id, id]("catalog", sdk.Route("DELETE /shows/{id}")), sdk.Define[struct{}, id]("catalog", sdk.Route("DELETE /shows/all"))
	var cleared atomic.Int64
	client := alone(t, "catalog", sdk.Mux(one.Handle(echo[id]), all.Handle(func(context.Context, none) (id, error) {
		cleared.Add(1)
		return id{"all"}, nil
	})))
	_, err := one.CallWith(t.Context(), client, id{"all"})
	require.ErrorContains(t, err, "names another route")
	_, err = all.CallWith(t.Context(), client, struct{}{})
	require.NoError(t, err)
	assert.EqualValues(t, 1, cleared.Load())
}

func TestPathParametersThatSwapPlacesAreABreak(t *testing.T) {
	type move struct {
		From string `path:"from"`
		To   string `path:"to"`
	}
	contractAt := func(pattern string) []byte { return sdk.Define[move, int]("bank", sdk.Route(pattern)).Contract() }
	report, err := contract.Compare(contractAt("POST /{from}/{to}"), contractAt("POST /{to}/{from}"))
	require.NoError(t, err)
	assert.Len(t, report.Breaks, 1)
}

func TestAReplayHeedsHeaderParametersAndInterceptors(t *testing.T) {
	type order struct {
		Account string `header:"X-Account"`
	}
	var banned atomic.Bool
	guard := sdk.WithInterceptor(func(ctx context.Context, call sdk.Intercepted, next func(context.Context) error) error {
		if banned.Load() && call.Input.(order).Account == "a" {
			return sdk.Errorf(http.StatusForbidden, "banned")
		}
		return next(ctx)
	})
	url := serve(t, sdk.Wrap(sdk.Define[order, order]("pay").Handle(echo[order], onceIn(new(sdk.MemoryStore))), guard, quiet))
	send("POST", url, "", ann("X-Account", "a")...).want(t, http.StatusOK, `"a"`)
	assert.Equal(t, "true", send("POST", url, "", ann("X-Account", "a")...).header.Get("Idempotent-Replayed"))
	send("POST", url, "", ann("X-Account", "b")...).want(t, http.StatusUnprocessableEntity, "other content")
	banned.Store(true)
	send("POST", url, "", ann("X-Account", "a")...).want(t, http.StatusForbidden, "banned")
}

// Whatever comes, the handler runs or the caller is told why not. A result that a definition
// takes has every field that it requires.
func FuzzDefinitions(f *testing.F) {
	f.Add("7", "city=a&seats=1&since=2020-01-02T03:04:05Z", "1, 2", `{"title": "Laura"}`)
	f.Add("a%2Fb", "cheap=%zz", "-1", `{"Title": null, "title": 7}`)
	handler := sdk.Mux(getShow.Handle(echo[ask], quiet), renameShow.Handle(echo[rename], quiet))
	type titled struct {
		Title string `json:"title"`
	}
	getTitle := sdk.Define[struct{}, titled]("catalog")
	f.Fuzz(func(t *testing.T, id, query, hops, body string) {
		for _, method := range []string{http.MethodGet, http.MethodPut} {
			w, r := httptest.NewRecorder(), httptest.NewRequest(method, "/", strings.NewReader(body))
			r.URL.Path, r.URL.RawQuery, r.Header["X-Hops"] = "/shows/"+id, query, []string{hops}
			handler.ServeHTTP(w, r)
			require.Less(t, w.Code, http.StatusInternalServerError, w.Body)
		}

		mesh := sdktest.New(t)
		sdktest.Fake(mesh, "catalog", func(context.Context, sdk.Event[struct{}]) (string, error) { return body, nil })
		var sent struct{ Title *string }
		if _, err := getTitle.Call(mesh.Context(), struct{}{}); err == nil && json.Unmarshal([]byte(body), &sent) == nil {
			require.Regexp(t, `(?i)title|\\u`, body)
		}
	})
}
