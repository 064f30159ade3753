// Package pool runs work on a bounded number of goroutines, without ever making the submitter wait.
package pool

import "sync"

// A Pool has goroutines only while it has work. Work of one key takes only a share of them, so a key whose work is slow
// holds up no other. Its fields must be set before it is used.
type Pool struct {
	// So many may run at once, in all and for one key; and so many may be running or waiting.
	Limit, LimitPerKey, MaxHeld int
	// Go starts a goroutine.
	Go func(func())

	mu            sync.Mutex
	workers, held int
	ready         []work // wait for a goroutine
	keys          map[string]*line
}

type work struct {
	line *line
	run  func()
}

// A line is the work of one key.
type line struct {
	key      string
	admitted int      // ready or running
	waiting  []func() // for one of those to end
}

// Submit has run called, unless the pool is full.
func (p *Pool) Submit(key string, run func()) (accepted bool) {
	p.mu.Lock()
	if p.held == p.MaxHeld {
		p.mu.Unlock()
		return false
	}
	p.held++
	l := p.keys[key]
	if l == nil {
		if l = (&line{key: key}); p.keys == nil {
			p.keys = map[string]*line{}
		}
		p.keys[key] = l
	}
	start := false
	switch {
	case l.admitted == p.LimitPerKey:
		l.waiting = append(l.waiting, run)
	case p.workers == p.Limit:
		l.admitted++
		p.ready = append(p.ready, work{l, run})
	default:
		l.admitted++
		p.workers++
		start = true
	}
	p.mu.Unlock()
	if start {
		p.Go(func() {
			for w := (work{l, run}); w.run != nil; w = p.next(w.line) {
				w.run()
			}
		})
	}
	return true
}

// next ends some work of a line, and returns what its goroutine is to do now, if anything.
func (p *Pool) next(l *line) (w work) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held--
	if len(l.waiting) > 0 {
		p.ready = append(p.ready, work{l, l.waiting[0]})
		l.waiting[0], l.waiting = nil, l.waiting[1:]
	} else if l.admitted--; l.admitted == 0 {
		delete(p.keys, l.key)
	}
	if len(p.ready) == 0 {
		p.ready = nil
		p.workers--
		return w
	}
	w, p.ready[0], p.ready = p.ready[0], work{}, p.ready[1:]
	return w
}
