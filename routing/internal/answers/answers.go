// Package answers compares the answers that two revisions gave to one call, and names
// the places where they differ without showing what is there.
//
// A path is [Status], [Body], a header such as headers/Location, or a place in JSON, HTML, XML
// or a gRPC message such as items[].price. The elements of an array share one path, and are
// compared in any order. If only their order differs, the path ends with " (order)". If a
// value that is noise is gone, or of another type, it ends with " (type)".
package answers

import (
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fnmesh/fnmesh/routing/internal/header"
	"github.com/fnmesh/fnmesh/routing/internal/inside"
	"github.com/fnmesh/fnmesh/routing/internal/urlpath"
)

// The paths that lie in no JSON. Top-level keys of these names are .status and .body.
const (
	Status = "status"
	Body   = "body"
	// Headers stands before the name of one.
	Headers = "headers/"
)

const (
	// MaxBytes bounds a body, both as it is sent and once decompressed.
	MaxBytes = 512 << 10
	// MaxPaths bounds each list of paths.
	MaxPaths = 64
	// MaxPathBytes bounds a path.
	MaxPathBytes = 256

	maxDepth  = 32
	maxPlaces = 10_000 // distinct paths in one body
)

// The reasons why answers are not compared.
var (
	ErrLearning = errors.New("the names of fields were still being learnt")

	errTooLarge  = errors.New("the answer is over 512 KiB")
	errStranger  = errors.New("the call names a persisted query or a server action that a revision does not know")
	errCoding    = errors.New("the answer's compression is not gzip or deflate, or is broken")
	errIntricate = errors.New("the answer is over 32 levels deep, has over 10,000 paths, or holds messages that cannot be unzipped")
)

// An Answer is a response. One that never came, or broke off, has Status 0.
type Answer struct {
	Status int
	// Coding is the Content-Encoding.
	Coding          string
	Body            []byte
	Header, Trailer http.Header
	// Host and Base are the replica's own address and path, which are no part of its answer.
	Host, Base string
}

// decodes reports whether a body with this Content-Encoding can be compared.
func decodes(coding string) bool {
	switch strings.ToLower(coding) {
	case "", "identity", "gzip", "x-gzip", "deflate":
		return true
	}
	return false
}

func (a Answer) content() ([]byte, error) {
	content, err := a.decoded()
	if own := []byte("//" + a.Host + a.Base); a.Host != "" && !isGRPC(a.media()) && bytes.Contains(content, own) {
		content = bytes.ReplaceAll(content, own, []byte("//replica"))
	}
	return content, err
}

func (a Answer) decoded() ([]byte, error) {
	var from io.Reader
	var err error
	switch coding := strings.ToLower(a.Coding); {
	case len(a.Body) > MaxBytes:
		return nil, errTooLarge
	case len(a.Body) == 0, coding == "", coding == "identity":
		return a.Body, nil
	case !decodes(coding):
		return nil, errCoding
	case coding != "deflate":
		if from, err = gzip.NewReader(bytes.NewReader(a.Body)); err != nil {
			return nil, errCoding
		}
	default:
		if from, err = zlib.NewReader(bytes.NewReader(a.Body)); err != nil {
			from = flate.NewReader(bytes.NewReader(a.Body)) // some servers leave out the wrapper
		}
	}
	content, err := io.ReadAll(io.LimitReader(from, MaxBytes+1))
	if err != nil {
		return nil, errCoding
	} else if len(content) > MaxBytes {
		return nil, errTooLarge
	}
	return content, nil
}

func (a Answer) media() string { return header.MediaType(a.Header) }

func (a Answer) grpcStatus() int {
	return cmp.Or(inside.GRPCStatus(a.Header), inside.GRPCStatus(a.Trailer))
}

// meaningful lists the headers that are part of an answer. The rest tell of the server,
// the moment or the bytes.
const meaningful = "Content-Type Location Content-Location Content-Disposition Content-Language Cache-Control Allow Www-Authenticate " +
	"Access-Control-Allow-Origin Access-Control-Allow-Credentials Set-Cookie"

// headers outlines those.
func (a Answer) headers() *place {
	o, root := new(outliner), new(place)
	for name := range strings.FieldsSeq(meaningful) {
		for _, value := range a.Header[name] {
			switch name {
			case "Content-Type":
				value = a.media()
			case "Set-Cookie":
				value = a.cookie(value)
			case "Location", "Content-Location":
				value = a.withoutReplica(value)
			}
			p := o.child(root, step{key: name, header: true})
			for word := range strings.SplitSeq(value, ",") {
				p.add(text, xxhash.Sum64String(strings.TrimSpace(word)), position{})
			}
		}
	}
	return root
}

// isStranger reports whether a revision says that it does not know what the call names by a hash.
func (a Answer) isStranger() bool {
	if len(a.Body) > 2<<10 {
		return false
	}
	content, _ := a.decoded() // one that cannot be is none
	return a.Header["X-Nextjs-Action-Not-Found"] != nil || inside.AsksForQuery(content)
}

// cookie returns all of one that bears on its use, but its value and its time.
func (a Answer) cookie(line string) string {
	c, err := http.ParseSetCookie(line)
	if err != nil {
		name, _, _ := strings.Cut(line, "=")
		return name
	}
	deleted := c.MaxAge < 0 || c.MaxAge == 0 && !c.Expires.IsZero() && c.Expires.Before(time.Now())
	return fmt.Sprint([]any{c.Name, c.Domain, a.withoutReplica(c.Path), c.Secure, c.HttpOnly, c.SameSite, c.Partitioned, deleted})
}

func (a Answer) withoutReplica(location string) string {
	if u, err := url.Parse(location); err == nil && u.Host != "" && u.Host == a.Host {
		u.Scheme, u.Host = "", ""
		location = u.String()
	}
	if a.Base != "" && urlpath.IsUnder(location, a.Base) {
		return location[len(a.Base):]
	}
	return location
}
