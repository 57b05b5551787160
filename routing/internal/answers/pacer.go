package answers

import (
	"sync"
	"time"
)

// The reasons why a call is not sampled.
const (
	SkipEnough = "its route has had enough copies"
	SkipLoad   = "copies may add only a tenth to the baseline's work"
	SkipCPU    = "comparing may take only a little of the gateway's time"
	SkipStrain = "real calls had slowed down or failed"
)

const (
	// A route with fewer than scarce copies comes first. One with plenty gets two a second.
	scarce, plenty = 50, 1000
	maxRoutes      = 1024
	// mostSaved is the time that may be spent in a burst.
	mostSaved = 200 * time.Millisecond
	// A long comparison holds up other calls, so it is charged enough to keep such ones
	// under a hundredth of the time.
	long = 10 * time.Millisecond
	// The rest after a sign of strain doubles from the first to the last.
	firstRest, lastRest = time.Second, 30 * time.Second
)

// A Pacer chooses the calls that a shadow copies, so that it harms neither the baseline nor
// the gateway. Copies add at most a tenth of the baseline's work plus a tenth of one worker's
// time, and comparing takes at most a twentieth of a core. The zero Pacer is ready to use, and safe for concurrent use.
type Pacer struct {
	mu     sync.Mutex
	at     time.Time
	routes map[string]*routeCopies
	// These hold the time that may be spent: the baseline's, and the gateway's by two limits.
	load, cpu, cpuByCalls time.Duration
	// usual and lately are the real calls' waits. cost is that of a comparison.
	usual, lately, cost time.Duration
	copying             int
	lastCopy, restUntil time.Time
	rest                time.Duration
}

type routeCopies struct {
	count int
	last  time.Time
}

// A Sample is a call that may be copied. Call End once.
type Sample struct {
	pacer     *Pacer
	load, cpu time.Duration // set aside for it
}

// Sample decides on a call before it is sent, or says why not.
func (p *Pacer) Sample(route string, now time.Time) (_ *Sample, skipped string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.routes == nil {
		p.routes, p.load, p.cpu, p.cpuByCalls = map[string]*routeCopies{}, mostSaved, mostSaved, mostSaved
	} else if passed := now.Sub(p.at); passed > 0 {
		p.earn(passed/10, passed/20, passed/200)
	}
	p.at = now
	if p.routes[route] == nil && len(p.routes) >= maxRoutes {
		route = ""
	}
	if p.routes[route] == nil {
		p.routes[route] = new(routeCopies)
	}

	copies, reserve := p.routes[route], mostSaved/4
	if copies.count < scarce {
		reserve = 0
	}
	switch {
	case now.Before(p.restUntil):
		return nil, SkipStrain
	case copies.count >= plenty && now.Sub(copies.last) < time.Second/2:
		return nil, SkipEnough
	case p.load <= reserve, p.usual == 0 && p.copying >= 3: // or nothing is known of the cost yet
		return nil, SkipLoad
	case min(p.cpu, p.cpuByCalls) <= reserve:
		return nil, SkipCPU
	}
	copies.count, copies.last = copies.count+1, now
	p.copying++
	p.earn(-p.usual, -p.cost, -p.cost)
	return &Sample{p, p.usual, p.cost}, ""
}

func (p *Pacer) earn(load, cpu, cpuByCalls time.Duration) {
	p.load, p.cpu, p.cpuByCalls = min(p.load+load, mostSaved), min(p.cpu+cpu, mostSaved), min(p.cpuByCalls+cpuByCalls, mostSaved)
}

// Served notes how a real call went, with its Sample if it has one.
func (p *Pacer) Served(own *Sample, wait time.Duration, bytes int64, failed bool, now time.Time) {
	sampled := 0
	if own != nil {
		sampled = 1
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.usual == 0 {
		p.usual, p.lately = wait+1, wait
	}
	if !failed {
		p.usual, p.lately = p.usual+(wait-p.usual)/64, p.lately+(wait-p.lately)/8
	}
	// About three times what the gateway has spent on the call itself.
	p.earn(wait/10, 0, 200*time.Microsecond+5*time.Duration(min(max(bytes, 0), MaxBytes)))

	besideCopy := p.copying > sampled || p.lastCopy.After(now.Add(-wait))
	switch {
	case now.Before(p.restUntil):
	case besideCopy && (failed || p.lately > 2*p.usual+20*time.Millisecond):
		p.rest = min(max(2*p.rest, firstRest), lastRest)
		p.restUntil = now.Add(p.rest)
	default:
		p.rest -= p.rest / 64
	}
}

// End notes how long the baseline worked on its copy, and the gateway on comparing. Either
// may be 0.
func (s *Sample) End(load, cpu time.Duration, now time.Time) {
	p := s.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	p.copying--
	if min(cpu, p.cost) > long { // and not just this once
		cpu *= 8
	}
	p.earn(s.load-load, s.cpu-cpu, s.cpu-cpu)
	if load > 0 {
		p.lastCopy, p.cost = now, p.cost+(cpu-p.cost)/4
	}
}
