package shard

// A journal's own bytes cannot tell a batch that a crash tore from one that was acknowledged and then
// damaged or lost. Recovery would drop either, and serve a state that lacks an acknowledged write.
// So soon after a write, and as it closes, an owner makes an empty file named for the last entry
// that it has acknowledged. Recovery reports a journal that ends before that entry as damaged.
//
// An end file needs no fence: every later owner reads an acknowledged entry, so the file is true even
// if a deposed owner makes it late. It needs no sync either, as losing it loses only this check.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
)

const (
	// A write is noted after this long. On S3 that costs two requests, and a batch is never torn.
	noteSegmentsAfter = 500 * time.Millisecond
	noteObjectsAfter  = 10 * time.Second
	noteTimeout       = 2 * time.Second
)

// An end says that the entry id was acknowledged. If closed, its writer has also promised never to
// write the object that comes next, which is the one with that serial.
type end struct {
	id, serial uint64
	closed     bool
}

func (e end) name() string {
	if e.closed {
		return fmt.Sprintf("end.%d.%d", e.id, e.serial)
	}
	return fmt.Sprint("end.", e.id)
}

func endNames(ends []end) (names []string) {
	for _, e := range ends {
		names = append(names, e.name())
	}
	return names
}

// notes is what an owner knows of its ends.
type notes struct {
	acknowledged uint64      // the last entry that this owner has committed; guarded by mu
	timer        *time.Timer // set while a note is due; guarded by mu
	writing      lock        // held to use the field below
	stored       []end
}

// noteSoon needs mu.
func (s *Shard[R]) noteSoon(after time.Duration) {
	if s.notes.timer != nil || s.ctx.Err() != nil {
		return
	}
	s.running.Add(1)
	s.notes.timer = time.AfterFunc(after, func() {
		defer s.running.Done()
		s.mu.Lock()
		id := s.notes.acknowledged
		s.notes.timer = nil
		retiring := s.retiring
		s.mu.Unlock()
		if !retiring {
			s.note(s.ctx, end{id: id})
		}
	})
}

// note replaces the stored ends by a later one. If it fails, the next write or the close tries again.
func (s *Shard[R]) note(ctx context.Context, e end) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	if s.notes.writing.acquire(ctx) != nil {
		return
	}
	defer s.notes.writing.release()
	if s.writable() != nil || !e.closed && e.id <= newest(s.notes.stored).id {
		return
	}
	r := &s.replica
	older, err := r.writeEnd(ctx, e, s.notes.stored)
	if err != nil {
		r.config.Log.Debug("cannot note the end of the journal", "error", err)
		return
	}
	if s.notes.stored = []end{e}; !e.closed { // Writers wait for a close, so the next owner tidies after one.
		_ = r.delete(ctx, endNames(older)...) // The next checkpoint deletes what is left.
	}
}

// writeEnd makes the file of an end, and returns those of the older ones that are still there.
func (h shardDir) writeEnd(ctx context.Context, e end, stored []end) (older []end, _ error) {
	older = slices.DeleteFunc(slices.Clone(stored), func(other end) bool { return other == e })
	appender, ok := h.store.(store.Appender)
	switch {
	case !ok:
		return older, store.UnlessExists(h.store.Create(ctx, h.path(e.name()), nil))
	case len(older) > 0 && appender.RenameUnsynced(ctx, h.path(older[0].name()), h.path(e.name())) == nil:
		return older[1:], nil
	}
	return older, store.UnlessExists(appender.CreateUnsynced(ctx, h.path(e.name()), nil))
}

// Release is [Shard.Close] for an owner that may still reach the store. It notes the end of the
// journal and, if no write is in doubt, that there will be no more.
//
// That promise lets the next owner's fence be trimmed. A write that has failed may still be on its way
// to S3, and would take the freed name, so an owner that has one makes no such promise.
func (s *Shard[R]) Release(ctx context.Context) {
	s.Close()
	last := end{id: s.notes.acknowledged}
	if j, ok := s.journal.(*objectJournal); ok && s.failure.Load() == nil {
		last = end{id: j.next.first - 1, serial: j.next.serial, closed: true}
	}
	if failure := s.failure.Load(); !s.replica.finished && (failure == nil || !errors.Is(*failure, ErrFenced)) {
		s.note(ctx, last)
	}
}
