// Package workers runs short pieces of work on goroutines that are used again.
//
// A new goroutine begins with a small stack. Growing that to what a request or a commit needs took a tenth of a
// server's time, and a goroutine that is used again has it already.
package workers

import "sync"

const maxIdle = 256

// A Set has as many goroutines as it has work, and keeps some that are idle. The zero value is ready, and must be closed.
// A nil set keeps none.
type Set struct {
	mu     sync.Mutex
	idle   []chan func() // The last was busy last, so its stack is likely to be in the processor's cache.
	closed bool
}

// Go is like the go statement.
func (s *Set) Go(work func()) {
	if s == nil {
		go work()
		return
	}
	s.mu.Lock()
	last := len(s.idle) - 1
	if last < 0 {
		s.mu.Unlock()
		go s.run(work)
		return
	}
	worker := s.idle[last]
	s.idle = s.idle[:last]
	s.mu.Unlock()
	worker <- work
}

func (s *Set) run(work func()) {
	next := make(chan func(), 1)
	for ; work != nil; work = <-next {
		work()
		if !s.rest(next) {
			return
		}
	}
}

// rest reports whether a goroutine is to wait for more work.
func (s *Set) rest(next chan func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.idle) == maxIdle {
		return false
	}
	s.idle = append(s.idle, next)
	return true
}

// Close ends the idle goroutines, and each of the others once its work is done. Later work still runs.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, worker := range s.idle {
		close(worker)
	}
	s.idle, s.closed = nil, true
}
