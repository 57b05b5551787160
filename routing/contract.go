package routing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fnmesh/fnmesh/internal/wire/chain"
)

const (
	// maxContract is the size of the largest contract that is fetched.
	maxContract = 4 << 20
	// maxCallers bounds the callers that are remembered of one function.
	maxCallers = 64
)

// A deploy names one deploy of a revision, across tables.
type deploy struct {
	function, tag string
	at            int64
}

func deployOf(function string, in *instance) deploy {
	return deploy{function, in.Tag, in.Deployed.UnixNano()}
}

// noteContract remembers that the call's revision has announced a contract, and who
// relies on it.
func (c *call) noteContract(from *replica) {
	callers := &c.function.load.callers
	for {
		known, caller := callers.Load(), c.chain.From
		var list []string
		if known != nil {
			list = *known
		}
		if len(list) >= maxCallers || c.table.functions[caller] == nil {
			caller = ""
		}
		if slices.Contains(list, caller) {
			break
		}
		more := append(slices.Clip(list), strings.Clone(caller))
		if callers.CompareAndSwap(known, &more) {
			break
		}
	}
	if from.announced.Load() != c.instance {
		from.announced.Store(c.instance)
		c.router.announced.Store(deployOf(c.function.name, c.instance), true)
	}
}

// forgetContracts drops the announcements of deploys that t does not have.
func (r *Router) forgetContracts(t *Table) {
	for key := range r.announced.Range {
		d := key.(deploy)
		if in := t.instance(d.function, d.tag); in == nil || deployOf(d.function, in) != d {
			r.announced.Delete(d)
		}
	}
}

func (t *Table) instance(function, tag string) *instance {
	if f := t.functions[function]; f != nil {
		return f.instances[tag]
	}
	return nil
}

// HasContract reports whether an answer of the revision with this tag has told this
// router that it publishes a contract.
func (r *Router) HasContract(function, tag string) bool {
	in := r.Table().instance(function, tag)
	if in == nil {
		return false
	}
	_, announced := r.announced.Load(deployOf(function, in))
	return announced
}

// ContractCallers returns those whom a change to a function's contract could break:
// the functions that this router has seen get an answer under it. "" stands for any
// other caller, such as the public.
func (r *Router) ContractCallers(function string) []string {
	if f := r.Table().functions[function]; f != nil {
		if known := f.load.callers.Load(); known != nil {
			return slices.Sorted(slices.Values(*known))
		}
	}
	return nil
}

// Contract fetches the OpenAPI document that the revision with this tag publishes.
// It returns nil if the revision answers as one that publishes none. Such a function
// handles the request as an ordinary call, so ask [Router.HasContract] first.
func (r *Router) Contract(ctx context.Context, function, tag string) ([]byte, error) {
	in := r.Table().instance(function, tag)
	if in == nil || len(in.replicas) == 0 {
		return nil, errors.New("it has no replica")
	}
	to := pickReplica(in.replicas, nil, time.Now())
	req := &http.Request{
		Method: http.MethodGet, URL: &url.URL{Scheme: to.scheme, Host: to.host},
		Header: http.Header{chain.Contract: {"?"}, chain.Revision: {tag}},
	}
	setRawPath(req.URL, to.path+chain.ContractPath)
	resp, err := r.send.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()

	switch status := resp.StatusCode; {
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return nil, fmt.Errorf("it answered %d", status)
	case status != http.StatusOK || resp.Header[chain.Contract] == nil:
		return nil, nil
	}
	document, err := io.ReadAll(io.LimitReader(resp.Body, maxContract+1))
	if len(document) > maxContract {
		return nil, fmt.Errorf("its contract is past the limit of %d MiB", maxContract>>20)
	}
	return document, err
}
