//go:build unix

package caddy_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

func TestPrivateFunctionsAreForTheMeshAlone(t *testing.T) {
	s := newServer(t).start(fmt.Sprintf(`{
		servers {
			trusted_proxies static 127.0.0.1/32
		}
		fnmesh {
			function orders {
				revision v1 %s
			}
			function ledger {
				private
				revision v1 %s
			}
		}
	}
	PUBLIC {
		fnmesh /ledger ledger
		fnmesh /pinned orders-v1
		fnmesh {query.f}
	}
	MESH {
		fnmesh_mesh /function/orders 192.0.2.0/24
		fnmesh_mesh
	}`, saying(t, "orders"), saying(t, "ledger")))

	assert.Equal(t, "orders", s.body(s.public+"/pinned"))
	assert.Equal(t, "orders", s.body(s.public+"/function/ledger?f=orders"))
	for _, path := range []string{"/ledger", "/?f=ledger", "/?f=ledger-v1", "/function/orders"} {
		assert.Equal(t, http.StatusNotFound, s.status(s.public+path), path)
	}
	assert.Equal(t, "ledger", s.body(s.mesh+"/function/ledger"))
	assert.Equal(t, http.StatusForbidden, s.status(s.mesh+"/function/ledger", "X-Forwarded-For", "192.0.2.7"))
	assert.Equal(t, http.StatusForbidden, s.status(s.mesh+"/function/ledger", "X-Forwarded-For", "10.0.0.1, 192.0.2.7"), "the client wrote the first")
	assert.Equal(t, "orders", s.body(s.mesh+"/function/orders", "X-Forwarded-For", "192.0.2.7"))
	assert.Equal(t, http.StatusForbidden, s.status(s.mesh+"/function/orders"))
}

func TestPlaceholdersGiveTheKeyAndAttributes(t *testing.T) {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	require.NoError(t, err)
	s := newServer(t).start(fmt.Sprintf(`{
		fnmesh {
			function orders {
				revision a %s
				revision b %s
				revision staff %s
				rule {
					match {
						attributes {
							user admin
						}
					}
					to staff
				}
				rule {
					to {
						a 50
						b 50
					}
				}
			}
		}
	}
	PUBLIC {
		basic_auth /account {
			admin %s
		}
		fnmesh orders {
			key {query.cart}
			attribute user {http.auth.user.id}
		}
	}`, saying(t, "a"), saying(t, "b"), saying(t, "staff"), hash))

	login := "Basic " + base64.StdEncoding.EncodeToString([]byte("admin:secret"))
	assert.Equal(t, "staff", s.body(s.public+"/account", "Authorization", login))
	seen := map[string]bool{}
	for cart := range 30 {
		url := fmt.Sprint(s.public, "/?cart=", cart)
		first := s.body(url)
		seen[first] = true
		assert.Equal(t, first, s.body(url, "Authorization", login), "a login that Caddy has not checked")
	}
	assert.Equal(t, map[string]bool{"a": true, "b": true}, seen)
}

func TestFunctionsSeeTheClientThatCaddyBelievesIn(t *testing.T) {
	echo := replica(t, func(w http.ResponseWriter, r *http.Request) {
		h := r.Header.Get
		_, _ = fmt.Fprint(w, h("X-Forwarded-For"), " ", h("X-Forwarded-Proto"), "://", h("X-Forwarded-Host"), h("X-Forwarded-Prefix"), " ", r.URL)
	})
	caddyfile := manual(t, "1h", echo)
	s := newServer(t).start(caddyfile)
	ask := func() string {
		return s.body(s.public+"/api/orders/7?q=1", "Client", "192.0.2.7", "X-Forwarded-For", "192.0.2.8", "X-Forwarded-Proto", "https", "X-Forwarded-Host", "shop.test")
	}
	assert.Equal(t, "127.0.0.1 "+s.public+"/api/orders /7?q=1", ask())
	s.stop()
	s.start(strings.Replace(caddyfile, "{\n", "{\nservers {\ntrusted_proxies static 127.0.0.1/32\nclient_ip_headers Client\n}\n", 1))
	assert.Equal(t, "192.0.2.7 https://shop.test/api/orders /7?q=1", ask())
}

func TestAdminNeedsALocalClientOrTheToken(t *testing.T) {
	s := newServer(t)
	caddyfile := fmt.Sprintf(`{
		fnmesh {
			function orders {
				revision v1 %s
			}
		}
	}
	%s {
		handle_path /status/* {
			fnmesh_admin
		}
	}`, saying(t, "v1"), strings.TrimPrefix(s.public, "http://127.0.0.1"))
	page, api := s.public+"/status/", s.public+"/status/api/status"

	s.start(caddyfile)
	assert.Contains(t, s.body(page), "<html")
	assert.Equal(t, http.StatusOK, s.status(api))
	assert.Equal(t, http.StatusForbidden, s.status(api, "Host", "shop.test"))
	assert.Equal(t, http.StatusForbidden, s.status(api, "X-Forwarded-For", "192.0.2.7"))
	s.stop()
	s.env = []string{"FNMESH_ADMIN_TOKEN=secret"}
	s.start(caddyfile)
	assert.Equal(t, http.StatusUnauthorized, s.status(api))
	assert.Equal(t, http.StatusOK, s.status(api, "Host", "shop.test", "Authorization", "Bearer secret"))
}

func TestValidateNamesMistakes(t *testing.T) {
	orders := "function orders {\nrevision v1 " + saying(t, "v1") + "\n}\n"
	for _, c := range []struct{ option, site, want string }{
		{orders + "rollout {\nintervall 1m\n}", "", `did you mean "interval"`},
		{orders + orders, "", "orders is given twice"},
		{orders + "retry 2 {\nretries 2\n}", "", "wrong number of arguments for retry"},
		{orders + "notify {\nformat slack\n}", "", "url"},
		{orders + "file missing.yml", "", "missing.yml"},
		{"function orders {\nrevision v1\n}", "", "endpoint"},
		{orders, "fnmesh order", `no function "order"`},
		{orders, "fnmesh", "wrong argument count"},
		{orders, "fnmesh orders {\nattribute User x\n}", `attribute name "User"`},
		{orders, "fnmesh_admin {\nkey x\n}", "only the directive fnmesh has a block"},
		{orders, "fnmesh_mesh everyone", "everyone"},
	} {
		out, err := newServer(t).command("validate", "{\nfnmesh {\n"+c.option+"\n}\n}\nPUBLIC {\n"+c.site+"\n}\n").CombinedOutput()
		assert.Error(t, err, c.want)
		assert.Contains(t, strings.ReplaceAll(string(out), `\"`, `"`), c.want)
	}
}

func TestValidateWritesNoState(t *testing.T) {
	s := newServer(t)
	out, err := s.command("validate", manual(t, "1h", saying(t, "v1"))).CombinedOutput()
	require.NoError(t, err, string(out))
	assert.NoDirExists(t, s.path("caddy/fnmesh"))
}
