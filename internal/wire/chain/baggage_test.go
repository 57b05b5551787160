package chain_test

import (
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

func TestBaggageRoundTrip(t *testing.T) {
	for text, state := range map[string]chain.State{
		"":                            {},
		"fnmesh.key=0":                {HasKey: true},
		"fnmesh.draw=ff":              {Key: 255, HasKey: true, Drawn: true},
		"fnmesh.lane=a%20b%2C%3B%2B1": {Lane: "a b,;+1"},
		"fnmesh.from=picker,fnmesh.key=ffffffffffffffff,fnmesh.depth=2,fnmesh.lane=next,fnmesh.met=1.abc,fnmesh.repeat=1,fnmesh.mirror=1": {
			From: "picker", Key: 1<<64 - 1, HasKey: true, Depth: 2, Lane: "next", Met: []uint64{1, 0xabc}, Repeat: true, Mirror: true,
		},
	} {
		if got := state.Format(nil); got != text {
			t.Errorf("%+v is written %q, want %q", state, got, text)
		}
		if got := chain.Parse([]string{text}); !reflect.DeepEqual(got, state) {
			t.Errorf("%q is read as %+v, want %+v", text, got, state)
		}
	}
}

func TestParseReadsWhatOtherHopsMayMakeOfIt(t *testing.T) {
	want := chain.State{From: "picker", Depth: 2}
	for name, baggage := range map[string][]string{
		"two headers":    {"fnmesh.from=picker", "fnmesh.depth=2"},
		"another order":  {"fnmesh.depth=2,user=1,fnmesh.from=picker"},
		"white space":    {" fnmesh.from\t= picker ,, fnmesh.depth = 2"},
		"properties":     {"fnmesh.from=picker;ttl=1;hot,fnmesh.depth=2 ;x"},
		"escapes":        {"fnmesh.from=%70icker,fnmesh.depth=%32"},
		"a repeat":       {"fnmesh.from=old,fnmesh.from=picker,fnmesh.depth=2"},
		"a later member": {"fnmesh.from=picker,fnmesh.depth=2,fnmesh.future=1"},
		"bad values":     {"fnmesh.from=picker,fnmesh.depth=2,fnmesh.depth=-1,fnmesh.depth=99999999999,fnmesh.key=xyz,fnmesh.lane=%zz,fnmesh.repeat"},
	} {
		if got := chain.Parse(baggage); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestFormatKeepsOnlyOthersWellFormedMembers(t *testing.T) {
	for _, member := range []string{"a=1", "a=", "a = b=c ; p ; q = 2", "sentry-release=a%40b%2F1", "fnmeshy=1", "a=fnmesh.from=x"} {
		if got := new(chain.State).Format([]string{member}); got != member {
			t.Errorf("%q became %q", member, got)
		}
	}
	for _, member := range []string{
		"fnmesh.from=x", "FnMesh.lane=x", "fnmesh.future=x", "fnmesh%2Efrom=x", "%66nmesh.from=x", "+fnmesh.from=x", "%20fnmesh.from=x",
		"a", "=1", "a b=1", "a=b c", `a="b"`, "a=%zz", "a=é", "a=1;", "a=1;(p)",
	} {
		if got := new(chain.State).Format([]string{member + ",b=2"}); got != "b=2" {
			t.Errorf("%q was passed on: %q", member, got)
		}
	}
}

func TestFormatFillsTheW3CLimitsAndNoMore(t *testing.T) {
	state := chain.State{From: "picker", Depth: 1}
	own := state.Format(nil)

	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprintf("k%d=v", i))
	}
	if got, want := state.Format(many), own+","+strings.Join(many[:62], ","); got != want {
		t.Errorf("of 100 members, got %q, want ours and the first 62", got)
	}

	fits := "k=" + strings.Repeat("v", 8192-len(own+",k="))
	if got := state.Format([]string{fits}); got != own+","+fits {
		t.Errorf("a header of exactly 8192 bytes was cut to %d", len(got))
	}
	if got := state.Format([]string{fits + "v", "small=1"}); got != own+",small=1" {
		t.Errorf("one byte over: got %.80q, want only the large member dropped", got)
	}
}

func TestMetIsBounded(t *testing.T) {
	state := chain.State{Met: slices.Repeat([]uint64{1<<48 - 1}, 1000)}
	text := state.Format(nil)
	if got := len(chain.Parse([]string{text + ".1.2"}).Met); got != chain.MaxMet {
		t.Errorf("read %d conditions, want %d", got, chain.MaxMet)
	}
	if len(text) > 4096 { // earlier drafts of the standard allow no longer member
		t.Errorf("the member has %d bytes", len(text))
	}
}

// w3cBaggage is the standard's grammar, written out apart from the code.
var w3cBaggage = func() *regexp.Regexp {
	const ows, key, value = `[ \t]*`, "[-!#$%&'*+.^_`|~0-9A-Za-z]+", `[\x21\x23-\x2B\x2D-\x3A\x3C-\x5B\x5D-\x7E]*`
	const member = key + ows + "=" + ows + value + "(?:" + ows + ";" + ows + key + ows + "(?:=" + ows + value + ")?)*"
	return regexp.MustCompile(`\A(?:` + member + "(?:," + member + `)*)?\z`)
}()

func FuzzBaggage(f *testing.F) {
	f.Add("fnmesh.from=a,fnmesh.key=1f,fnmesh.depth=3,fnmesh.met=1.2,fnmesh.repeat=1, user = x%20y;p")
	f.Add("FNMESH.lane=%00,fnmesh%2Edraw=1,fnmesh.met=zz,a=\"b\",=,;")
	f.Fuzz(func(t *testing.T, header string) {
		if len(header) > 2000 { // so that our own members fit when escaped
			t.Skip()
		}
		baggage := []string{header}
		state := chain.Parse(baggage)
		text := state.Format(baggage)
		if !w3cBaggage.MatchString(text) || len(text) > 8192 || strings.Count(text, ",") >= 64 {
			t.Fatalf("%q is not W3C baggage within the limits", text)
		}
		if again := chain.Parse([]string{text}); fmt.Sprint(again) != fmt.Sprint(state) {
			t.Fatalf("%+v was read back as %+v", state, again)
		}

		for member := range chain.Items([]string{new(chain.State).Format(baggage)}) {
			key, _, _ := strings.Cut(member, "=")
			decoded, _ := url.PathUnescape(key)
			if strings.HasPrefix(strings.ToLower(decoded), "fnmesh.") {
				t.Fatalf("%q would pass the public entrance", member)
			}
		}
	})
}

func FuzzOnlyWhatWasSignedVerifies(f *testing.F) {
	now := time.Now()
	signed := chain.State{Attributes: map[string]string{"tenant": "Acme Inc"}}
	signed.Sign(now.Add(time.Hour))
	f.Add("fnmesh-attr.tenant=Acme+Inc", signed.Signature)
	f.Add("fnmesh.mirror=1,fnmesh-attr.user=root", signed.Signature)
	f.Fuzz(func(t *testing.T, members, signature string) {
		for _, proof := range []string{signature, signed.Signature} {
			s := chain.Parse([]string{members, "fnmesh-signed=" + proof})
			if s.Verify(now) == nil && (s.Mirror || len(s.Attributes) > 0 && !reflect.DeepEqual(s.Attributes, signed.Attributes)) {
				t.Errorf("%+v verifies", s)
			}
		}
	})
}
