// Package kubetest runs a real kube-apiserver and etcd for tests, on loopback
// and with RBAC on.
//
// There is no kubelet, so no pod runs. Tests write statuses and EndpointSlices
// themselves, or leave them to kube-controller-manager with [Cluster.Manage]. A
// test package shares one cluster, and each test takes a namespace:
//
//	var cluster kubetest.Cluster
//
//	func TestMain(m *testing.M) {
//		defer cluster.Close()
//		m.Run()
//	}
//
//	func TestSomething(t *testing.T) {
//		ns := cluster.Namespace(t)
//		...
//	}
package kubetest

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// patience bounds every wait. It is generous because it only ends tests that
// have already failed.
const patience = 2 * time.Minute

// A Cluster is an API server and its etcd. The zero value starts them when a
// test first asks for a namespace.
type Cluster struct {
	once       sync.Once
	err        error // why it did not start
	dir        string
	addr       string // the API server's
	etcdURL    string
	token      string // the administrator's
	client     *http.Client
	etcd, api  *process
	namespaces atomic.Int32
}

const install = "micromamba create -p DIR -c conda-forge kubernetes-server etcd"

// ensure starts the cluster once.
func (c *Cluster) ensure(t testing.TB) {
	t.Helper()
	need.Program(t, "kube-apiserver", install)
	need.Program(t, "etcd", install)
	need.Time(t)
	c.once.Do(func() { c.err = c.start() })
	if c.err != nil {
		t.Fatalf("starting the cluster: %v", c.err)
	}
}

func (c *Cluster) start() (err error) {
	if c.dir, err = os.MkdirTemp("", "kubetest"); err != nil {
		return err
	}
	addrs, err := freeAddrs(3)
	if err != nil {
		return err
	}
	c.addr, c.etcdURL, c.token = addrs[0], "http://"+addrs[1], rand.Text()
	cert, key, err := selfSigned()
	if err != nil {
		return err
	}
	err = errors.Join(
		os.WriteFile(c.path("cert.pem"), cert, 0o600),
		os.WriteFile(c.path("key.pem"), key, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(c.token+",admin,admin,system:masters\n"), 0o600),
	)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	c.client = &http.Client{
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		Timeout:   patience,
	}

	peerURL := "http://" + addrs[2]
	c.etcd, err = run(c.path("etcd.log"), "etcd",
		"--data-dir="+c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
	)
	if err != nil {
		return err
	}
	return c.startAPIServer()
}

func (c *Cluster) startAPIServer() (err error) {
	host, port, _ := net.SplitHostPort(c.addr)
	c.api, err = run(c.path("kube-apiserver.log"), "kube-apiserver",
		"--etcd-servers="+c.etcdURL,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--endpoint-reconciler-type=none", // the others refuse to advertise loopback
		"--tls-cert-file="+c.path("cert.pem"), "--tls-private-key-file="+c.path("key.pem"),
		"--token-auth-file="+c.path("tokens.csv"), "--anonymous-auth=false", "--authorization-mode=RBAC",
		"--service-account-issuer=https://"+c.addr,
		"--service-account-key-file="+c.path("cert.pem"),
		"--service-account-signing-key-file="+c.path("key.pem"),
		"--service-cluster-ip-range=198.18.0.0/16", // reserved for tests; each namespace takes a few
	)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); ; {
		if _, err = c.do(http.MethodGet, "/readyz", "", ""); err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return c.api.failure(err)
		}
		select {
		case <-c.etcd.exited:
			return c.etcd.failure(errors.New("exited"))
		case <-c.api.exited:
			return c.api.failure(errors.New("exited"))
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// StopAPIServer kills the API server and leaves etcd running. It comes back
// with StartAPIServer, or at the end of the test, which must not be parallel.
func (c *Cluster) StopAPIServer(t testing.TB) {
	t.Helper()
	c.ensure(t)
	c.api.kill()
	c.api = nil
	t.Cleanup(func() { c.StartAPIServer(t) })
}

// StartAPIServer brings a stopped API server back at the same address, and
// returns when it is ready.
func (c *Cluster) StartAPIServer(t testing.TB) {
	t.Helper()
	c.ensure(t)
	if c.api != nil {
		return
	}
	if err := c.startAPIServer(); err != nil {
		t.Fatalf("restarting the API server: %v", err)
	}
}

// Close kills the cluster, if it started, and removes its files.
func (c *Cluster) Close() {
	c.api.kill()
	c.etcd.kill()
	_ = os.RemoveAll(c.dir) // at worst a temporary folder is left
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

// do makes a request as the administrator. Any status but 2xx is an error.
func (c *Cluster) do(method, path, contentType, body string) ([]byte, error) {
	req, err := http.NewRequest(method, "https://"+c.addr+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", contentType)
	resp, err := c.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, bytes.TrimSpace(data))
	}
	return data, err
}

// freeAddrs returns n distinct loopback addresses that were free just now.
func freeAddrs(n int) ([]string, error) {
	var addrs []string
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}
