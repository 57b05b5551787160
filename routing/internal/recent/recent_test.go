package recent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fnmesh/fnmesh/routing/internal/recent"
)

func TestARareRouteOutlastsAFloodOfNames(t *testing.T) {
	var s recent.Sample[string]
	defer s.Retain(func(string) bool { return false })
	now, url := time.Now(), uint64(0)
	offer := func(function, route string, bytes int) {
		now, url = now.Add(time.Minute), url+1
		s.Offer(function, recent.Key{Route: route, URL: url, Bytes: bytes}, now, func() string { return route })
	}
	offer("shop", "GET /orders/*/price", 100)
	offer("shop", "GET /huge", 1<<20)
	for i := range 1000 {
		offer("shop", fmt.Sprint("GET /users/name", i), 100)
	}
	assert.Len(t, s.Of("shop"), 128)
	assert.Contains(t, s.Of("shop"), "GET /orders/*/price")
	assert.NotContains(t, s.Of("shop"), "GET /huge")

	kept := 0
	for i := range 3000 {
		offer(fmt.Sprint(i), "GET /", 16<<10)
		kept += len(s.Of(fmt.Sprint(i)))
	}
	assert.InDelta(t, 32<<20, kept*16<<10, 32<<10, "all functions share one limit")

	for range 4 {
		offer("shop", "GET /orders/*/price", 16<<10)
	}
	assert.LessOrEqual(t, kept*16<<10+strings.Count(fmt.Sprint(s.Of("shop")), "price")*16<<10, 32<<20+16<<10, "which a call that displaces a smaller one keeps too")
}
