package shard

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// MaxEntryBytes is the size of the largest entry.
	MaxEntryBytes = 32 << 20

	maxQueuedEntries = 16384
	maxQueuedBytes   = 64 << 20
	// maxBatchBytes bounds a batch of more than one entry.
	maxBatchBytes = 4 << 20

	// After a write that took at least slowWrite, the next waits a quarter as long, and at most
	// maxLinger, for the callers just answered. Without that they would miss it by a hair, and
	// callers would take turns in two halves, at half the rate. Timers are too coarse for faster writes.
	slowWrite = 2 * time.Millisecond
	maxLinger = 10 * time.Millisecond
)

// A request is an entry whose caller waits.
type request[R any] struct {
	entry
	Ticket
	result R
}

type queue[R any] struct {
	waiting  []*request[R]
	bytes    int
	draining bool          // a goroutine is at work on it
	expected int           // how many requests that goroutine lingers for
	gathered chan struct{} // closed when they have come
}

// Append makes an entry durable, applies it, and returns the result. Concurrent calls share one
// write. After [region.ErrUnavailable] or [region.ErrInvalid] the entry was not appended; any other
// error is [region.ErrUnknownOutcome].
func (s *Shard[R]) Append(ctx context.Context, op Op, data []byte) (R, error) {
	var none R
	if ctx.Err() != nil {
		return none, withKind(ctx.Err())
	}
	// The write may outlive this call, so it cannot share the caller's bytes.
	r := &request[R]{entry: entry{op, slices.Clone(data)}, Ticket: Ticket{done: make(chan struct{})}}
	if err := s.enqueue(r, anyRun); err != nil {
		return none, err
	}
	select {
	case <-r.done:
		if r.err != nil {
			return none, r.err
		}
		return r.result, nil
	case <-ctx.Done():
		if s.withdraw(r) {
			return none, withKind(ctx.Err())
		}
		return none, recast(region.ErrUnknownOutcome, ctx.Err())
	}
}

// accepting needs mu.
func (s *Shard[R]) accepting() error {
	if err := cmp.Or(s.Err(), s.writable()); err != nil || !s.retiring {
		return err
	}
	return s.replica.refusal("is being split or merged")
}

func (s *Shard[R]) enqueue(r *request[R], run Run) error {
	if r.op == 0 || r.op >= opRetire {
		return region.Errorf(region.ErrInvalid, "operation %d is not between 1 and %d", r.op, opRetire-1)
	} else if len(r.data) > MaxEntryBytes {
		return region.Errorf(region.ErrInvalid, "a journal entry is %d bytes long; the limit is %d", len(r.data), MaxEntryBytes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.accepting(); err != nil {
		return err
	} else if run != anyRun && run != s.Run() {
		return s.replica.refusal("has had a write fail meanwhile")
	}
	q := &s.queue
	if len(q.waiting) == maxQueuedEntries || q.bytes+len(r.data) > maxQueuedBytes {
		return region.Errorf(region.ErrUnavailable, "%s is overloaded: at most %d writes or %d bytes may wait",
			s.replica.shardDir, maxQueuedEntries, maxQueuedBytes)
	}
	q.waiting, q.bytes = append(q.waiting, r), q.bytes+len(r.data)
	if q.gathered != nil && (len(q.waiting) >= q.expected || q.bytes >= maxBatchBytes) {
		close(q.gathered)
		q.gathered = nil
	}
	if !q.draining {
		q.draining = true
		s.running.Add(1)
		s.replica.config.Workers.Go(s.drain)
	}
	return nil
}

// withdraw reports whether r was still waiting, and so will never be written.
func (s *Shard[R]) withdraw(r *request[R]) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.queue.waiting, r)
	if i >= 0 {
		s.queue.waiting, s.queue.bytes = slices.Delete(s.queue.waiting, i, i+1), s.queue.bytes-len(r.data)
	}
	return i >= 0
}

// drain writes batches until nobody waits.
func (s *Shard[R]) drain() {
	defer s.running.Done()
	for {
		s.pace()
		s.writing <- struct{}{} // Close hurries whoever holds it
		requests := s.take()
		if len(requests) == 0 {
			s.writing.release()
			return
		}
		entries := make([]entry, len(requests))
		for i, r := range requests {
			entries[i] = r.entry
		}
		began := time.Now()
		err := s.commit(s.ctx, entries, func(i int, result R) { requests[i].result = result })
		took := time.Since(began)
		s.checkpointIfDue()
		s.writing.release()

		var gathered <-chan struct{}
		if err == nil && took >= slowWrite {
			gathered = s.expect(len(requests))
		}
		answer(requests, err)
		if gathered != nil {
			select {
			case <-gathered:
			case <-time.After(min(took/4, maxLinger)):
			case <-s.ctx.Done():
			}
		}
	}
}

// pace waits out the commit interval, unless a full batch is waiting.
func (s *Shard[R]) pace() {
	interval := s.replica.config.CommitInterval(s.replica.region.Table)
	if interval == 0 {
		return
	}
	s.mu.Lock()
	q, left, full := &s.queue, interval-time.Since(s.committed), make(chan struct{})
	due := left <= 0 || len(q.waiting) == 0 || len(q.waiting) >= maxQueuedEntries/2 || q.bytes >= maxBatchBytes
	if !due {
		q.expected, q.gathered = maxQueuedEntries/2, full
	}
	if s.mu.Unlock(); !due {
		_ = wait.For(s.ctx, full, left) // take sees a close too.
	}
}

func answer[R any](requests []*request[R], err error) {
	for _, r := range requests {
		r.err = err
		close(r.done)
	}
}

// take returns the next batch. If there is none, the caller must stop draining.
func (s *Shard[R]) take() []*request[R] {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.queue
	if err := s.accepting(); err != nil || len(q.waiting) == 0 {
		if err != nil {
			s.breakRun(err)
		}
		*q = queue[R]{}
		return nil
	}
	n, bytes := 1, len(q.waiting[0].data)
	for ; n < len(q.waiting) && bytes+len(q.waiting[n].data) <= maxBatchBytes; n++ {
		bytes += len(q.waiting[n].data)
	}
	taken := q.waiting[:n]
	s.committed = time.Now()
	q.waiting, q.bytes, q.gathered = slices.Clone(q.waiting[n:]), q.bytes-bytes, nil
	return taken
}

// expect returns a channel that closes once so many more requests wait, or nil if waiting is no gain.
func (s *Shard[R]) expect(more int) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := &s.queue
	if q.expected = len(q.waiting) + more; q.expected > 1 && q.bytes < maxBatchBytes {
		q.gathered = make(chan struct{})
	}
	return q.gathered
}

// commit writes and applies one batch. It needs the writing lock. A write that failed is never
// tried again: the store may hold any part of it, and only recovery can tell.
func (s *Shard[R]) commit(ctx context.Context, entries []entry, yield func(int, R)) error {
	b := batch{s.replica.at.id + 1, entries}
	began := time.Now()
	err := s.journal.write(ctx, b)
	if err != nil && s.vanished(ctx, err) {
		return recast(region.ErrUnknownOutcome, s.strand())
	}
	if err == nil {
		s.replica.config.Observe("journal", time.Since(began))
		err = s.replica.apply(b, yield)
	}
	if err != nil {
		s.Fail(err)
		return recast(region.ErrUnknownOutcome, err)
	}
	s.replica.at.id = b.next() - 1
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journalID, s.notes.acknowledged = s.replica.at.id, s.replica.at.id
	if _, perBatch := s.journal.(*objectJournal); perBatch {
		s.noteSoon(noteObjectsAfter)
	} else {
		s.noteSoon(noteSegmentsAfter)
	}
	return nil
}

// record commits one of the shard's own entries, and returns its id.
func (s *Shard[R]) record(ctx context.Context, op Op) (uint64, error) {
	if err := s.writing.acquire(ctx); err != nil {
		return 0, err
	}
	defer s.writing.release()
	if err := cmp.Or(s.Err(), s.writable()); err != nil {
		return 0, err
	}
	err := s.commit(ctx, []entry{{op: op}}, nil)
	return s.replica.at.id, err
}
