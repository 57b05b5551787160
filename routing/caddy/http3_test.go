//go:build unix

package caddy_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// overHTTP3 starts Caddy before one replica, and returns its URL and what a client must trust.
func overHTTP3(t *testing.T, serve http.HandlerFunc) (string, *tls.Config) {
	lender := httptest.NewTLSServer(http.NotFoundHandler()) // of a certificate for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)

	s := newServer(t)
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	url := strings.Replace(s.public, "http:", "https:", 1)
	s.start(fmt.Sprintf(`{
		fnmesh {
			function orders {
				revision v1 %s
			}
		}
	}
	%s {
		tls cert.pem key.pem
		fnmesh orders
	}`, replica(t, serve), url))

	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	return url, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1", ClientSessionCache: tls.NewLRUClientSessionCache(1)}
}

func TestABodyThatBreaksOffIsNoSuccessOverHTTP3(t *testing.T) {
	begun := make(chan struct{})
	url, trust := overHTTP3(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "the first half")
		_ = http.NewResponseController(w).Flush()
		select {
		case <-begun:
		case <-r.Context().Done():
		}
		panic(http.ErrAbortHandler)
	})
	transport := &http3.Transport{TLSClientConfig: trust}
	defer transport.Close()

	resp, err := (&http.Client{Transport: transport, Timeout: 20 * time.Second}).Get(url)
	require.NoError(t, err)
	defer resp.Body.Close()
	close(begun)
	_, err = io.ReadAll(resp.Body)
	var reset *http3.Error
	assert.ErrorAs(t, err, &reset)
}

// A deafConn reads nothing until it may hear, and so keeps a handshake from ending.
type deafConn struct {
	net.PacketConn
	mayHear context.Context
}

func (c deafConn) ReadFrom(p []byte) (int, net.Addr, error) {
	<-c.mayHear.Done()
	return c.PacketConn.ReadFrom(p)
}

func TestAFunctionIsToldOfEarlyData(t *testing.T) {
	arrived, arrive := context.WithTimeout(t.Context(), 20*time.Second)
	defer arrive()
	url, trust := overHTTP3(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/again" {
			arrive()
		}
		_, _ = fmt.Fprintf(w, "early=%s", r.Header.Get("Early-Data"))
	})

	first := &http3.Transport{TLSClientConfig: trust}
	defer first.Close()
	_, answer := send(&http.Client{Transport: first}, http.MethodGet, url, "")
	require.Equal(t, "early=", answer)

	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer socket.Close()
	resumed := &http3.Transport{TLSClientConfig: trust, Dial: func(ctx context.Context, address string, t *tls.Config, q *quic.Config) (*quic.Conn, error) {
		to, err := net.ResolveUDPAddr("udp", address)
		if err != nil {
			return nil, err
		}
		return quic.DialEarly(ctx, deafConn{socket, arrived}, to, t, q)
	}}
	defer resumed.Close()
	_, answer = send(&http.Client{Transport: resumed}, http3.MethodGet0RTT, url+"/again", "")
	assert.Equal(t, "early=1", answer)
}
