package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/fnmesh/fnmesh/routing/admin"
)

const (
	adminVariable = "FNMESH_ADMIN_URL"
	tokenVariable = "FNMESH_ADMIN_TOKEN"
)

// adminToken drops the newline that a token read from a file tends to end in.
func adminToken() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }

// A remote is the running gateway that a command talks to.
type remote struct {
	address, by string
	json        bool
	stdout      printer
}

// declareRemote adds the flags of every command that uses the admin API.
func declareRemote(inv *invocation) *remote {
	r := &remote{stdout: inv.stdout}
	inv.StringVar(&r.address, "admin", "", "the `address` or URL of the gateway's admin API (default: $"+adminVariable+", else 127.0.0.1:8082)")
	inv.BoolVar(&r.json, "json", false, "print the answer as JSON")
	return r
}

// adminURL takes an address as a URL, or as "serve -admin" does.
func adminURL(address string) (string, error) {
	text := address
	if strings.HasPrefix(text, ":") {
		text = "127.0.0.1" + text
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", usagef("%q is neither HOST:PORT nor an HTTP URL", address)
	}
	return text, nil
}

// ask uses the remote's admin API.
func ask[T any](r *remote, do func(*admin.Client) (T, error)) (answer T, err error) {
	address, err := adminURL(cmp.Or(r.address, os.Getenv(adminVariable), "127.0.0.1:8082"))
	if err != nil {
		return answer, err
	}
	answer, err = do(&admin.Client{URL: address, Token: adminToken(), By: r.by})
	// A connection that is forbidden is ErrPermission too.
	if errors.Is(err, fs.ErrPermission) && !errors.As(err, new(*net.OpError)) {
		err = fmt.Errorf("%w: set $%s to the gateway's", err, tokenVariable)
	}
	return answer, err
}

// show prints an answer: as JSON with -json, and otherwise for people.
func show[T any](r *remote, answer T, forPeople func(printer, T)) error {
	if r.json {
		return r.stdout.printJSON(answer)
	}
	forPeople(r.stdout, answer)
	return nil
}
