package sdk_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/internal/contract"
	"github.com/fnmesh/fnmesh/retry"
	"github.com/fnmesh/fnmesh/sdk"
	"github.com/fnmesh/fnmesh/sdk/sdktest"
)

type decline struct {
	Reason string `json:"reason"`
}

var (
	declined = sdk.DefineError[decline]("declined", http.StatusPaymentRequired)
	frozen   = sdk.DefineError[decline]("frozen", http.StatusPaymentRequired)
	payment  = sdk.Define[struct{}, int]("pay", declined, frozen)
)

func failing(err error, options ...sdk.Option) http.Handler {
	return payment.Handle(func(context.Context, none) (int, error) { return 0, err }, append(options, quiet)...)
}

func chargeAt(t *testing.T, handler http.Handler) (failure *retry.Error) {
	_, err := payment.CallWith(t.Context(), alone(t, "pay", handler), struct{}{})
	require.ErrorAs(t, err, &failure)
	return failure
}

func TestADefinedErrorCrossesAChain(t *testing.T) {
	made := sdk.ErrorHeader(fmt.Errorf("%w: %w", errSecret, declined.New(decline{"expired"})), "Retry-After", "60")
	front := payment.Handle(func(ctx context.Context, _ none) (int, error) {
		_, err := payment.Call(ctx, struct{}{})
		return 0, fmt.Errorf("%w: %w", errSecret, err)
	}, sdk.WithClient(alone(t, "pay", failing(made))), quiet)

	direct, passedOn := chargeAt(t, failing(made)), chargeAt(t, front)
	for _, err := range []error{made, direct, passedOn} {
		why, ok := declined.As(err)
		assert.True(t, ok, err)
		assert.Equal(t, decline{"expired"}, why)
		_, ok = frozen.As(err)
		assert.False(t, ok)
	}
	for _, failure := range []*retry.Error{direct, passedOn} {
		assert.Equal(t, http.StatusPaymentRequired, failure.Status)
		assert.Equal(t, "60", failure.Header.Get("Retry-After"))
		assert.Equal(t, "application/problem+json", failure.Header.Get("Content-Type"))
		assert.Empty(t, failure.Code)
		assert.JSONEq(t, `{"type": "urn:fnmesh:error:declined", "title": "Payment Required", "status": 402, "detail": "declined", "data": {"reason": "expired"}}`, string(failure.Body))
	}
}

func TestOtherErrorsAreNotTakenForADefinedOne(t *testing.T) {
	other := sdk.DefineError[struct{ Why string }]("declined", http.StatusPaymentRequired)
	for _, err := range []error{nil, errSecret, chargeAt(t, failing(sdk.Errorf(402, "declined"))), chargeAt(t, failing(other.New(struct{ Why string }{"expired"})))} {
		_, ok := declined.As(err)
		assert.False(t, ok, err)
	}
}

func TestADefinedErrorSurvivesAReplay(t *testing.T) {
	var runs atomic.Int64
	client := alone(t, "pay", payment.Handle(func(context.Context, none) (int, error) {
		return 0, sdk.ErrorHeader(declined.New(decline{fmt.Sprint("run ", runs.Add(1))}), "X-Bank", "no")
	}, onceIn(new(sdk.MemoryStore)), quiet))
	for range 2 {
		var header http.Header
		_, err := payment.CallWith(t.Context(), client, struct{}{}, retry.WithHeader("Idempotency-Key", "k"), retry.WithHeader("User", "ann"), retry.ResponseHeader(&header))
		why, _ := declined.As(err)
		assert.Equal(t, "run 1", why.Reason)
		assert.Equal(t, "no", header.Get("X-Bank"))
	}
}

func TestADeclaredErrorIsPartOfTheContract(t *testing.T) {
	for cause, changed := range map[string]sdk.DefineOption{
		"reason is gone": sdk.DefineError[struct{ Why string }]("declined", http.StatusPaymentRequired),
		"renamed":        sdk.DefineError[decline]("refused", http.StatusPaymentRequired),
		"another status": sdk.DefineError[decline]("declined", http.StatusServiceUnavailable),
	} {
		report, err := contract.Compare(payment.Contract(), sdk.Define[struct{}, int]("pay", changed, frozen).Contract())
		require.NoError(t, err)
		assert.NotEmpty(t, report.Breaks)
		assert.Contains(t, report.String(), cause)
	}
}

func TestADefinedErrorIsFoundAmongOthers(t *testing.T) {
	expired := declined.New(decline{"expired"})
	for _, err := range []error{errors.Join(frozen.New(decline{}), expired), chargeAt(t, failing(sdk.Errorf(402, "sorry: %w", expired)))} {
		why, _ := declined.As(err)
		assert.Equal(t, "expired", why.Reason)
	}
	assert.Equal(t, http.StatusInternalServerError, chargeAt(t, failing(declined.New(decline{strings.Repeat("x", 40<<10)}))).Status)
}

type seats int

func (s seats) Validate() error {
	if s < 1 {
		return errors.New("book at least one")
	}
	return nil
}

type bookingLine struct {
	Show  string `json:"show"`
	Seats seats  `json:"seats"`
}

func (l *bookingLine) Validate() error {
	switch l.Show {
	case "":
		return sdk.FieldError{Field: "show", Message: "name one"}
	case "closed":
		return sdk.Errorf(http.StatusGone, "it has closed")
	}
	return nil
}

type booking struct {
	Lines  []bookingLine          `json:"lines"`
	Gift   *bookingLine           `json:"gift"`
	ByName map[string]bookingLine `json:"by_name"`
	Extra  seats                  `json:"extra,omitempty"`
	Page   seats                  `query:"page"`
}

func TestNestedValidateMethodsListEachField(t *testing.T) {
	book := sdk.Define[booking, booking]("book")
	client, fine := alone(t, "book", book.Handle(echo[booking], quiet)), bookingLine{"Cats", 1}
	failureOf := func(in booking) (failure *retry.Error) {
		_, err := book.CallWith(t.Context(), client, in)
		require.ErrorAs(t, err, &failure)
		return failure
	}
	failure := failureOf(booking{Lines: []bookingLine{fine, {"", 1}, {"Cats", 0}}, Gift: &bookingLine{"Cats", -1}, ByName: map[string]bookingLine{"b": {"", 1}}, Page: -1})
	assert.Equal(t, http.StatusUnprocessableEntity, failure.Status)
	assert.Equal(t, map[string]string{
		"lines[1].show": "name one", "lines[2].seats": "book at least one", "gift.seats": "book at least one", "by_name.b.show": "name one", "page": "book at least one",
	}, failure.Fields)
	assert.Len(t, failureOf(booking{Lines: make([]bookingLine, 5000)}).Fields, 100)
	assert.Equal(t, http.StatusGone, failureOf(booking{Lines: []bookingLine{{}, {"closed", 1}}}).Status)

	_, err := book.CallWith(t.Context(), client, booking{Lines: []bookingLine{fine}})
	assert.NoError(t, err, "what is optional and absent is not validated")
}

func TestAHandlersFieldErrorsAreShownAndNothingBesideThem(t *testing.T) {
	failure := chargeAt(t, failing(fmt.Errorf("%w", errors.Join(sdk.FieldError{Field: "card", Message: "unknown"}, errSecret, fmt.Errorf("%w: %w", errSecret, &sdk.FieldError{Field: "cvc", Message: "short"})))))
	assert.Equal(t, map[string]string{"card": "unknown", "cvc": "short"}, failure.Fields)
	assert.NotContains(t, string(failure.Body), "hunter2")
}

func TestAnUploadKeepsItsNameAndType(t *testing.T) {
	type upload struct {
		Poster sdk.File   `json:"poster"`
		More   []sdk.File `json:"more"`
		None   *sdk.File  `json:"none"`
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, file := range [][3]string{{"poster", `C:\\art\\cats.png`, "\x89\xff"}, {"more", "../a.png", "a"}, {"more", "empty.png", ""}, {"none", "", ""}} {
		part, err := form.CreatePart(textproto.MIMEHeader{"Content-Type": {"image/png"}, "Content-Disposition": {`form-data; name="` + file[0] + `"; filename="` + file[1] + `"`}})
		require.NoError(t, err)
		io.WriteString(part, file[2])
	}
	require.NoError(t, form.Close())
	got := make(chan upload, 1)
	send("POST", serve(t, sdk.Handle(func(_ context.Context, e sdk.Event[upload]) (string, error) {
		got <- e.Body
		return "saved", nil
	})), body.String(), "Content-Type", form.FormDataContentType()).want(t, http.StatusOK, "saved")
	assert.Equal(t, upload{
		Poster: sdk.File{Name: "cats.png", Type: "image/png", Data: []byte("\x89\xff")},
		More:   []sdk.File{{Name: "a.png", Type: "image/png", Data: []byte("a")}, {Name: "empty.png", Type: "image/png", Data: []byte{}}},
	}, <-got)
}

func TestAnInterceptorSeesEachCall(t *testing.T) {
	seen := new(logs)
	watch := sdk.WithInterceptor(func(ctx context.Context, call sdk.Intercepted, next func(context.Context) error) error {
		err := next(ctx)
		fmt.Fprintf(seen, "%s %v: %v\n", call.Route, call.Input, err)
		return err
	})
	guard := sdk.WithInterceptor(func(ctx context.Context, call sdk.Intercepted, next func(context.Context) error) error {
		switch call.Request.Header.Get("User") {
		case "":
			return sdk.ErrorHeader(sdk.Errorf(http.StatusUnauthorized, "sign in"), "WWW-Authenticate", "Bearer")
		case "swallowed":
			return nil
		}
		return next(ctx)
	})
	base := serve(t, sdk.Wrap(sdk.Mux(renameShow.Handle(echo[rename], guard), catalog.Handle(lookUp)), watch, quiet))

	send("PUT", base+"/shows/7", `{"title": "Cats"}`, "User", "ann").want(t, http.StatusOK, "Cats")
	assert.Equal(t, "Bearer", send("PUT", base+"/shows/7", "").header.Get("WWW-Authenticate"))
	send("PUT", base+"/shows/7", "", "User", "swallowed").want(t, http.StatusInternalServerError, "")
	send("PUT", base+"/shows/x", "", "User", "ann").want(t, http.StatusBadRequest, "")
	send("POST", base, `{"genre": "panic"}`).want(t, http.StatusInternalServerError, "")
	assert.Equal(t, []string{
		"PUT /shows/{id} {7 Cats}: <nil>",
		"PUT /shows/{id} {7 }: sign in",
		"PUT /shows/{id} {7 }: <nil>",
		`PUT /shows/{id} <nil>: path parameter "id": expected an integer in its range`,
		"POST /{$} {panic 0}: panic: boom",
	}, strings.Split(strings.TrimSpace(seen.String()), "\n"))
}

func TestAStepInProgressIsAConflictToRetryAndNoFailure(t *testing.T) {
	mesh := sdktest.New(t)
	sdktest.Fake(mesh, "pay", func(context.Context, sdk.Event[struct{}]) (string, error) {
		return "", sdk.ErrorHeader(sdk.Errorf(http.StatusConflict, "in progress"), "Retry-After", "1")
	})
	order := sdk.Handle(func(ctx context.Context, _ sdk.Event[struct{}]) (string, error) {
		return sdk.Call[string](ctx, "pay", nil, retry.Idempotent())
	})
	resp, _ := sdktest.Invoke[string](mesh, order, nil, retry.WithIdempotencyKey("order-1"))
	assert.Equal(t, http.StatusConflict, resp.Status)
	assert.Equal(t, "1", resp.Header.Get("Retry-After"))
	resp, _ = sdktest.Invoke[string](mesh, order, nil)
	assert.Equal(t, http.StatusBadGateway, resp.Status, "with no key it is no repeat")
}
