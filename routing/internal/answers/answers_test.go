package answers_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fnmesh/fnmesh/routing/internal/answers"
)

func ok(body string) answers.Answer { return answers.Answer{Status: 200, Body: []byte(body)} }

type result struct {
	differs, noise, added []string
	err                   error
}

func compare(t testing.TB, names *answers.Names, user int, original, candidate, baseline answers.Answer) (r result) {
	t.Helper()
	var c answers.Comparison
	r.err = names.Compare(&c, uint64(user), original, candidate, baseline)
	r.differs, r.noise, r.added = c.Differs, c.Noise, c.New
	return r
}

// learnt compares once many users have had the same answers.
func learnt(t testing.TB, original, candidate answers.Answer) (r result) {
	t.Helper()
	names := new(answers.Names)
	for user := range 40 {
		r = compare(t, names, user, original, candidate, original)
	}
	require.NoError(t, r.err)
	return r
}

func TestPaths(t *testing.T) {
	for _, c := range []struct{ original, candidate, differs, added string }{
		{`{"a":1,"b":[1.50,"é",0]}`, "\ufeff" + ` { "b" : [15e-1, "\u00e9", -0.0], "a" : 1.0 }`, "", ""},
		{`{"Fnmesh-Revision":["v1"],"HTTP_FNMESH_REVISION":"v1","revision":1}`, `{"Fnmesh-Revision":["v2"],"HTTP_FNMESH_REVISION":"v2","revision":2}`, "revision", ""},
		{`[100,0.01]`, `[1E+2,10e-3]`, "", ""},
		{`{"id":9007199254740993}`, `{"id":9007199254740992}`, "id", ""},
		{`{"a":1,"b":null,"c":true,"d":10,"e":1}`, `{"a":"1","c":"true","d":1,"e":-1}`, "a b c d e", ""},
		{`{"items":[{"price":1},{"price":2}]}`, `{"items":[{"price":1},{"price":3}]}`, "items[].price", ""},
		{`{"items":[{"price":1},{"price":2}]}`, `{"items":[{"price":2},{"price":1}]}`, "items[].price (order)", ""},
		{`{"items":[{"price":1},{"price":2}]}`, `{"items":[{"price":1}]}`, "items[]", ""},
		{`{"items":[{"price":1},{"price":2}]}`, `{"items":[{"price":1},{}]}`, "items[].price", ""},
		{`{"items":[]}`, `{"items":[1]}`, "items[]", ""},
		{`[[1],[2,3]]`, `[[1,2],[3]]`, "[][] (order)", ""},
		{`[{"a":1}]`, `[{"a":1,"b":{"c":2}}]`, "", "[].b"},
		{`{"a":{"b":1}}`, `{"a":[1]}`, "a", ""},
		{`{"status":1,"body":1,"a.b\n":1,"*":1}`, `{}`, `"*" "a.b\n" .body .status`, ""},
		{`{"` + strings.Repeat("k", 65) + `":1}`, `{}`, "*", ""},
		{`{}`, `[]`, "body", ""},
		{`{}`, `{`, "body", ""},
		{`<p>1</p>`, `<p>2</p>`, "body", ""},
		{`<p>1</p>`, `<p>1</p>`, "", ""},
		{`{}`, strings.Repeat(" ", answers.MaxBytes) + `{}`, "body", ""},
	} {
		r := learnt(t, ok(c.original), ok(c.candidate))
		assert.Equal(t, c.differs, strings.Join(r.differs, " "), c.original)
		assert.Equal(t, c.added, strings.Join(r.added, " "), c.original)
		assert.Empty(t, r.noise)
	}
}

func TestAnotherStatusHidesBothBodies(t *testing.T) {
	r := compare(t, new(answers.Names), 1, ok(`{"id":1}`), ok(`{"id":2}`), answers.Answer{})
	assert.Equal(t, result{noise: []string{"status"}}, r)
}

func compress(coding, body string) answers.Answer {
	var b bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&b)
	switch coding {
	case "deflate":
		w = zlib.NewWriter(&b)
	case "Deflate":
		w, _ = flate.NewWriter(&b, 1)
	}
	io.WriteString(w, body)
	w.Close()
	return answers.Answer{Status: 200, Coding: coding, Body: b.Bytes()}
}

func TestCompressionMakesNoDifference(t *testing.T) {
	for _, coding := range []string{"gzip", "deflate", "Deflate"} {
		assert.Equal(t, []string{"b"}, learnt(t, compress(coding, `{"a":1,"b":1}`), ok(`{"a":1,"b":2}`)).differs, coding)
	}
}

func TestLimits(t *testing.T) {
	var wide []string
	for i := range 10_002 {
		wide = append(wide, fmt.Sprintf(`"k%d":1`, i))
	}
	for why, a := range map[string]answers.Answer{
		"over 512 KiB": compress("gzip", strings.Repeat("0", 8<<20)),
		"32 levels":    ok(strings.Repeat("[", 40) + strings.Repeat("]", 40)),
		"10,000 paths": ok("{" + strings.Join(wide, ",") + "}"),
		"compression":  {Status: 200, Coding: "br", Body: []byte("x")},
	} {
		require.ErrorContains(t, compare(t, new(answers.Names), 1, a, ok(`{}`), a).err, why)
		assert.Equal(t, []string{"body"}, compare(t, new(answers.Names), 1, ok(`{}`), a, ok(`{}`)).differs)
	}
	assert.Len(t, learnt(t, ok("{"+strings.Join(wide[:500], ",")+"}"), ok(`{}`)).differs, answers.MaxPaths)
}

func TestKeysThatFewUsersShareAreNeverShown(t *testing.T) {
	names := new(answers.Names)
	var r result
	for call := range 2000 {
		user, key := call, fmt.Sprint("secret", call)
		if call%2 == 0 {
			user, key = -1-call%7, "secret"
		}
		body := func(n int) answers.Answer { return ok(fmt.Sprintf(`{"carts":{%q:{"total":%d}}}`, key, n)) }
		r = compare(t, names, user, body(1), body(2), body(1))
		require.NotContains(t, fmt.Sprint(r), "secret")
	}
	assert.Equal(t, result{differs: []string{"carts.*.total"}}, r)
}

func TestAFieldIsReportedOnlyByItsName(t *testing.T) {
	names, reported := new(answers.Names), 0
	for call := range 400 {
		// Each answer brings keys that no other has.
		body := func(answer, price int) answers.Answer {
			random := map[string]int{}
			for i := range 150 {
				random[fmt.Sprint(call, "/", answer, "/", i)] = 1
			}
			text, _ := json.Marshal(map[string]any{"price": price, "random": random})
			return ok(string(text))
		}
		price := 1
		if call%20 == 0 {
			price = 2
		}
		if r := compare(t, names, call, body(0, 1), body(1, price), body(2, 1)); r.err == nil && price == 2 {
			require.Equal(t, result{differs: []string{"price", "random.*"}, noise: []string{"random.*"}}, r)
			reported++
		}
	}
	assert.Equal(t, 13, reported)
}

func TestNoiseHidesNoFaultUnderTheSameStar(t *testing.T) {
	names := new(answers.Names)
	var r result
	for range 40 {
		r = compare(t, names, 1, ok(`{"id":1,"price":1}`), ok(`{"id":2,"price":2}`), ok(`{"id":3,"price":1}`))
	}
	assert.Equal(t, result{differs: []string{"*"}}, r)
}

func FuzzCompare(f *testing.F) {
	f.Add(`{"a":[1,{"b":2.0}],"c":null}`, `{"a":[{"b":2},1],"d":"x"}`)
	f.Add(`[1e99999999999]`, `text`)
	masked := regexp.MustCompile(`^(body|[*.\[\]]+)( \(order\))?$`)
	f.Fuzz(func(t *testing.T, a, b string) {
		names := new(answers.Names)
		var spaced bytes.Buffer
		if json.Indent(&spaced, []byte(a), "", " ") == nil && spaced.Len() <= answers.MaxBytes {
			require.Empty(t, compare(t, names, 1, ok(a), ok(spaced.String()), ok(a)).differs)
		}
		for _, media := range []string{"", "text/html", "application/xml", "application/grpc"} {
			for range 33 {
				r := compare(t, names, 1, typed(media, a), typed(media, b), typed(media, a))
				for _, path := range append(r.differs, r.added...) {
					require.Regexp(t, masked, path, "one user's keys are never shown")
					require.LessOrEqual(t, len(path), answers.MaxPathBytes)
				}
			}
		}
	})
}

func typed(media, body string, header ...string) answers.Answer {
	a := ok(body)
	a.Header = http.Header{"Content-Type": {media}}
	for i := 0; i < len(header); i += 2 {
		a.Header.Add(header[i], header[i+1])
	}
	return a
}

// blamed returns the paths at which only the candidate differs, once their names are learnt.
func blamed(t *testing.T, answer func(call int, candidate bool) answers.Answer) string {
	t.Helper()
	names := new(answers.Names)
	var r result
	for user := range 60 {
		r = compare(t, names, user, answer(3*user, false), answer(3*user+1, true), answer(3*user+2, false))
	}
	require.NoError(t, r.err)
	return strings.Join(slices.DeleteFunc(r.differs, func(path string) bool { return slices.Contains(r.noise, path) }), " ")
}

func TestNoiseExcusesOnlyItself(t *testing.T) {
	const page = `<!doctype html><meta name=csrf content=TOKEN><script>if (1<2) go("x", "TOKEN", {total: 7})</script><table><tr><td>TOKEN<td>7.50</table>`
	const feed = `<a:feed xmlns:a="urn:x" id="TOKEN"><a:price>7</a:price></a:feed>`
	for _, c := range []struct{ media, good, candidate, want string }{
		{"text/html", page, strings.ReplaceAll(page, "<td>", "\n <TD>"), ""},
		{"text/html", page, strings.Replace(page, "7.50", "0.00", 1), "table.tr.td.$text"},
		{"text/html", page, strings.Replace(page, "7}", "0}", 1), "script.$text"},
		{"application/atom+xml", feed, strings.NewReplacer("a:", "b:", ":a", ":b").Replace(feed), ""},
		{"application/atom+xml", feed, strings.Replace(feed, "7", "0", 1), "feed.price.$text"},
		{"text/html", `<a href="/pay?sum=2&csrf=TOKEN">Pay`, `<a href="/pay?sum=1&csrf=TOKEN">Pay`, "a.@href"},
		{"text/csv", "TOKEN,7", "TOKEN,0", "body"},
		{"", `{"cursor":"TOKEN","n":1}`, `{"n":1}`, "cursor (type)"},
		{"", `{"cursor":"TOKEN","n":1}`, `{"cursor":null,"n":1}`, "cursor (type)"},
		{"", `{"cursor":"TOKEN","n":1}`, `{"cursor":"","n":1}`, "cursor (type)"},
		{"", `{"sum":0.30000000000000004,"id":"TOKEN"}`, `{"sum":0.3,"id":"TOKEN"}`, ""},
		{"", `{"sum":0.3000001,"id":"TOKEN"}`, `{"sum":0.3,"id":"TOKEN"}`, "sum"},
	} {
		assert.Equal(t, c.want, blamed(t, func(call int, candidate bool) answers.Answer {
			return typed(c.media, strings.ReplaceAll(map[bool]string{false: c.good, true: c.candidate}[candidate], "TOKEN", fmt.Sprint("t", call)))
		}), c.candidate)
	}
}

func TestABodyThatIsNoiseAsAWholeIsBlind(t *testing.T) {
	for body, blind := range map[string]bool{"%d": true, `{"id":%d}`: true, "\xff%d": true, `{"id":%d,"ok":true}`: false, "id %d": false} {
		var c answers.Comparison
		_ = new(answers.Names).Compare(&c, 1, ok(fmt.Sprintf(body, 1)), ok(fmt.Sprintf(body, 2)), ok(fmt.Sprintf(body, 3)))
		assert.Equal(t, blind, c.Blind, body)
	}
}

func TestAListInNoFixedOrderIsJudgedByItsItems(t *testing.T) {
	for swapped, want := range map[bool]string{false: "", true: "[].price.cents"} {
		assert.Equal(t, want, blamed(t, func(call int, candidate bool) answers.Answer {
			var items []string
			for rank, id := range rand.New(rand.NewPCG(uint64(call), 0)).Perm(20) {
				cents := id
				if swapped && candidate {
					cents = 19 - id
				}
				items = append(items, fmt.Sprintf(`{"a_rank":%d,"id":%d,"name":"n%[2]d","price":{"cents":%d},"trace":"%d-%[2]d"}`, rank, id, cents, call))
			}
			return ok("[" + strings.Join(items, ",") + "]")
		}))
	}
}

func TestAListOfVaryingLengthHidesNothing(t *testing.T) {
	for price, want := range map[string]string{"7": "", "14": "[].price", "null": "[].price"} {
		assert.Equal(t, want, blamed(t, func(call int, candidate bool) answers.Answer {
			item := `{"price":` + map[bool]string{false: "7", true: price}[candidate] + `}`
			return ok("[" + strings.Repeat(item+",", call) + item + "]")
		}))
	}
}

func TestAKeyThatAnOperatorHasWrittenIsShown(t *testing.T) {
	names, body := &answers.Names{Given: answers.KeysOf([]string{`items[]."unit price" (order)`})}, `{"items":[{"unit price":%d}]}`
	r := compare(t, names, 1, ok(fmt.Sprintf(body, 1)), ok(fmt.Sprintf(body, 2)), ok(fmt.Sprintf(body, 1)))
	assert.Equal(t, result{differs: []string{`items[]."unit price"`}}, r)
}

func TestUnclosedTagsCostLittleMemory(t *testing.T) {
	var page strings.Builder
	for i := range 200 {
		fmt.Fprintf(&page, "<p><b id=%d>", i)
	}
	page.WriteString(strings.Repeat("<p>x", 2000))
	a, b := typed("text/html", page.String()), typed("text/html", page.String()+"y")
	assert.Less(t, testing.AllocsPerRun(1, func() { compare(t, new(answers.Names), 1, a, b, a) }), 50_000.0)
}

func TestHeaders(t *testing.T) {
	at := func(host, base string, a answers.Answer) answers.Answer {
		a.Host, a.Base = host, base
		return a
	}
	v1 := at("10.0.0.1:80", "/function/a-v1", typed("application/json", `"http://10.0.0.1:80/function/a-v1/2"`,
		"Location", "http://10.0.0.1:80/function/a-v1/next", "Set-Cookie", "id=1", "Etag", "1", "Cache-Control", "private, max-age=1"))
	for want, v2 := range map[string]answers.Answer{
		"":                   typed("Application/JSON; charset=utf-8", `"http://10.0.0.2/2"`, "Location", "/next", "Set-Cookie", "id=2", "Cache-Control", "max-age=1,private"),
		"headers/Set-Cookie": typed("application/json", `"http://10.0.0.2/2"`, "Location", "/next", "Set-Cookie", "id=2; Max-Age=0", "Cache-Control", "max-age=1,private"),
		"headers/Cache-Control headers/Content-Type headers/Location headers/Set-Cookie": typed("text/plain", `"http://10.0.0.2/2"`, "Location", "http://10.0.0.2/login"),
	} {
		assert.Equal(t, want, strings.Join(learnt(t, v1, at("10.0.0.2", "", v2)).differs, " "))
	}
}

func TestGRPC(t *testing.T) {
	// Field 1 is a random text, and field 2 a message whose field 3 is a number.
	reply := func(call int, price byte, zipped bool) answers.Answer {
		message, flags := fmt.Appendf(nil, "\x0a\x04%04d\x12\x02\x18%c", call, price), byte(0)
		if zipped {
			message, flags = compress("gzip", string(message)).Body, 1
		}
		return typed("application/grpc", string(append([]byte{flags, 0, 0, 0, byte(len(message))}, message...)))
	}
	for price, want := range map[byte]string{7: "", 8: "2.3"} {
		assert.Equal(t, want, blamed(t, func(call int, candidate bool) answers.Answer {
			return reply(call, map[bool]byte{false: 7, true: price}[candidate], candidate)
		}))
	}
	failed := reply(1, 7, false)
	failed.Trailer = http.Header{"Grpc-Status": {"13"}}
	assert.Equal(t, []string{"status"}, learnt(t, reply(1, 7, false), failed).differs)
}

func BenchmarkCompare100kB(b *testing.B) {
	body := func(id int) answers.Answer {
		return ok(fmt.Sprintf(`{"id":%d,"items":[%s{}]}`, id, strings.Repeat(`{"sku":"abcdef-123456","name":"A thing for sale","price":12.5,"stock":40},`, 1350)))
	}
	names, a, c, d := new(answers.Names), body(1), body(2), body(3)
	for b.Loop() {
		compare(b, names, 1, a, c, d)
	}
}
