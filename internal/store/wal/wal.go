// Package wal lets the regions of one process share the syncs of a directory, through a write-ahead log.
//
// A write goes to its own file without a sync, and then to the log, whose sync it shares with all that wait. All who
// use a directory share one page cache, so they read the file as if it had been synced. The log matters only after a loss
// of power, or in a snapshot of the disk, and [Open] then replays it before anything is read.
//
// A log is retired by the same steps, by its own process or, if that has died, by the next that opens the store: its writes
// are made again, each file is synced, and the log is deleted. A sync alone would not do. If Linux has failed to write a
// page meanwhile, it calls that page clean, and may have told only somebody else.
//
// A replay may come at any later time. That does no harm, because of what the caller of an [store.Appender] owes it:
// no byte is written twice, and no other file ever has the same name. Padding is overwritten, and so is never logged.
package wal

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/commits"
)

// Dir holds the logs.
const Dir = "wal"

const (
	// A larger write syncs its own file, which costs less than writing it twice.
	maxWriteBytes = 32 << 10
	// So does each write once this many in a row have met no other. A process with one busy region then needs no log.
	aloneAfter = 16

	maxCommitWrites, maxCommitBytes = 4096, 1 << 20
)

// A Store is a disk whose WriteAt shares syncs.
type Store struct {
	store.Disk
	queue commits.Queue[write]
	// writing counts the calls of WriteAt, and sharing how many more are to use the log, even if they meet no other.
	writing, sharing atomic.Int64

	turn     chan struct{} // is full while somebody uses what follows
	current  *log          // nil until it is needed
	closed   bool
	retiring atomic.Int32 // how many logs

	background sync.WaitGroup
	stopping   context.Context
	stop       context.CancelFunc
}

// Open replays the logs whose processes have ended. If one is damaged, it fails with [region.ErrDamaged].
func Open(ctx context.Context, disk store.Disk) (*Store, error) {
	if err := replayAbandoned(ctx, disk); err != nil {
		return nil, err
	}
	s := &Store{Disk: disk, turn: make(chan struct{}, 1)}
	s.queue.MaxItems, s.queue.MaxBytes, s.queue.Commit = maxCommitWrites, maxCommitBytes, s.commit
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Unwrap returns the disk.
func (s *Store) Unwrap() store.Store { return s.Disk }

// WriteAt implements [store.Appender].
func (s *Store) WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if s.writing.Add(1) > 1 {
		s.sharing.Store(aloneAfter)
	}
	defer s.writing.Add(-1)
	alone := s.sharing.Add(-1) < 0
	behind := s.retiring.Load() >= maxRetiring
	if alone || behind || len(data) > maxWriteBytes {
		return s.Disk.WriteAt(ctx, name, offset, data, padBytes)
	}
	if err := s.WriteUnsynced(ctx, name, offset, data, padBytes); err != nil {
		return err
	}
	w := write{name, offset, data}
	return s.queue.Do(context.WithoutCancel(ctx), w, w.maxBytes()) // As with any sync, the caller waits for its end.
}

// commit appends writes to the current log. After a failure that log takes no more, so its last commit alone can be torn.
func (s *Store) commit(writes []write) (err error) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.closed {
		return errClosed
	}
	if s.current == nil {
		if s.current, err = s.begin(); err != nil {
			return err
		}
	}
	err = s.current.append(s.stopping, s.Disk, writes)
	if err != nil || s.current.written >= maxLogBytes {
		s.seal(s.current)
	}
	return err
}

// Close retires the logs. One that cannot be retired is left to the next [Open].
func (s *Store) Close() error {
	s.turn <- struct{}{}
	s.closed = true
	<-s.turn
	s.stop()
	s.background.Wait()
	return nil
}
