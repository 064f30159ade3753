package shard

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
)

// A Run is a stretch of a shard's life in which no entry that was queued has failed. An entry that is
// submitted in a run becomes durable only if all those submitted before it in that run do. So it may
// build on them without waiting.
type Run uint64

const anyRun Run = 0

// Run returns the present run. Take it before reading the state that an entry will build on.
func (s *Shard[R]) Run() Run { return Run(1 + s.breaks.Load()) }

// breakRun refuses whatever waits. It needs mu.
func (s *Shard[R]) breakRun(err error) {
	s.breaks.Add(1)
	answer(s.queue.waiting, err)
	s.queue.waiting, s.queue.bytes = nil, 0
}

// A Ticket tells what becomes of an entry.
type Ticket struct {
	err  error
	done chan struct{}
}

// Done closes once the entry has been applied, or has failed.
func (t *Ticket) Done() <-chan struct{} { return t.done }

// Wait returns what [Shard.Append] would.
func (t *Ticket) Wait(ctx context.Context) error {
	select {
	case <-t.done:
		return t.err
	case <-ctx.Done():
		return recast(region.ErrUnknownOutcome, ctx.Err())
	}
}

// Submit queues an entry, unless the run has ended. It does not wait, and keeps data.
func (s *Shard[R]) Submit(run Run, op Op, data []byte) (*Ticket, error) {
	r := &request[R]{entry: entry{op, data}, Ticket: Ticket{done: make(chan struct{})}}
	if err := s.enqueue(r, run); err != nil {
		return nil, err
	}
	return &r.Ticket, nil
}
