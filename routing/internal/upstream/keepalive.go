package upstream

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A connection that closes sooner than this did not close for being idle.
	shortestKeepAlive = 5 * time.Millisecond
	lessonLasts       = 10 * time.Minute
)

// keepAlive knows how long a connection may be idle before its replica might be
// closing it. A request that crosses such a close is lost, and nothing shows
// whether it ran, so one that cannot be sent twice keeps well clear.
type keepAlive struct {
	most    atomic.Int64 // a Duration, or 0 for no limit
	lessons sync.Map     // lesson by host
}

// A lesson is the shortest idleness after which a connection was found closed.
type lesson struct {
	idle time.Duration
	at   time.Time
}

func (k *keepAlive) closesAfter(host string) time.Duration {
	if l, ok := k.lessons.Load(host); ok {
		return l.(lesson).idle
	}
	return 0
}

// doubts reports whether a connection has been idle for long enough to ask Allows.
func (k *keepAlive) doubts(host string, idle time.Duration) bool {
	return idle > shortestKeepAlive/2 && (nears(k.closesAfter(host), idle) || k.pastLimit(idle))
}

// nears reports whether idle is close to when a replica is known to close, if it is.
func nears(known, idle time.Duration) bool { return known > 0 && idle > known/2 }

func (k *keepAlive) pastLimit(idle time.Duration) bool {
	most := time.Duration(k.most.Load())
	return most != 0 && idle > most
}

// Allows is asked about a connection that is still open.
func (k *keepAlive) Allows(host string, idle time.Duration) bool {
	if known := k.closesAfter(host); nears(known, idle) {
		if idle < 4*known {
			return false
		}
		k.lessons.Delete(host) // it was a restart, and no timeout
	}
	return !k.pastLimit(idle)
}

// foundClosed learns from a connection that its replica has closed.
func (k *keepAlive) foundClosed(host string, idle time.Duration) {
	if known := k.closesAfter(host); idle >= shortestKeepAlive && (known == 0 || idle < known) {
		k.lessons.Store(host, lesson{idle, time.Now()})
	}
}

func (k *keepAlive) forgetOld() {
	for host, l := range k.lessons.Range {
		if time.Since(l.(lesson).at) > lessonLasts {
			k.lessons.Delete(host)
		}
	}
}
