package admin

import (
	"crypto/rand"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/problem"
	"github.com/fnmesh/fnmesh/routing/control"
)

// A peerServer answers the [Peers] of the controller that leads.
type peerServer struct {
	controller *control.Controller
	key        peerKey
	// A ticket is the name of this server, and the time since it began.
	name  string
	began time.Time

	mu     sync.Mutex
	nonces map[string]time.Duration // with their tickets' times
}

// peerRoute returns the handler of the exchange, where a signature stands in for the
// token. With no token anyone can sign, so the usual checks apply.
func (h *Handler) peerRoute() http.Handler {
	s := &peerServer{controller: h.Controller, key: newPeerKey(h.Token), name: rand.Text(), began: time.Now(), nonces: map[string]time.Duration{}}
	if h.Token == "" {
		return h.guard(s)
	}
	return s
}

func (s *peerServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	got, ok := s.key.verify(asRequest, r.Header.Get(peerHeader))
	if !ok {
		w.Header().Set("WWW-Authenticate", peerHeader)
		problem.Write(w, http.StatusUnauthorized, "the request is not signed with this gateway's admin token")
		return
	}
	var answer []byte
	if s.admit(got) {
		message, err := got.read(r.Body)
		if err == nil {
			answer, err = s.controller.Exchange(message)
		}
		if err != nil {
			problem.Write(w, http.StatusBadRequest, err.Error())
			return
		}
	}
	ticket := s.name + strconv.FormatInt(int64(time.Since(s.began)), 36)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(peerHeader, s.key.sign(asReply, seal{ticket, got.nonce, digest(answer)}))
	_, _ = w.Write(answer) // it fails only if the peer has left
}

// admit reports whether a signed request is fresh, and seen for the first time.
func (s *peerServer) admit(got seal) bool {
	text, ours := strings.CutPrefix(got.ticket, s.name)
	issued, err := strconv.ParseInt(text, 36, 64)

	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := time.Since(s.began) - ticketLife
	if _, seen := s.nonces[got.nonce]; seen || !ours || err != nil || time.Duration(issued) < oldest {
		return false
	}
	maps.DeleteFunc(s.nonces, func(_ string, issued time.Duration) bool { return issued < oldest })
	s.nonces[got.nonce] = time.Duration(issued)
	return true
}
