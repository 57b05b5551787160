package routing

import (
	"sync"
	"time"
)

// An alarm is a timer that calls reuse, since most end long before it would ring.
type alarm struct {
	*time.Timer
	pool  *alarms
	owner interface{ ring() }
}

// alarms are those of a router that are not in use.
type alarms struct{ idle sync.Pool }

// set has owner rung after a wait. Only ring may reset the alarm.
func (p *alarms) set(wait time.Duration, owner interface{ ring() }) *alarm {
	a, _ := p.idle.Get().(*alarm)
	if a != nil {
		a.owner = owner
		a.Reset(wait)
		return a
	}
	a = &alarm{pool: p, owner: owner}
	a.Timer = time.AfterFunc(wait, func() { a.owner.ring() })
	return a
}

// release gives the alarm up, under the lock that its owner's ring takes. If it is
// ringing, that still reaches this owner and no other.
func (a *alarm) release() {
	if a.Stop() {
		a.owner = nil
		a.pool.idle.Put(a)
	}
}
