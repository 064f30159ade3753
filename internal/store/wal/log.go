package wal

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
)

const (
	// A log is retired when it is this large, or this old. Its process keeps a copy in memory until then.
	maxLogBytes = 16 << 20
	maxLogAge   = 10 * time.Second
	// While so many logs are being retired, every write syncs its own file.
	maxRetiring = 2

	// A log grows by zeros, to double its size within these bounds. A sync that overwrites them changes nothing
	// that the file system must journal.
	minGrowthBytes, maxGrowthBytes = 16 << 10, 1 << 20

	maxBeginAttempts = 3
)

var errClosed = errors.New("the store is closed")

// A log is one of this process's. Its file is locked until it has been retired.
type log struct {
	name   string
	salt   uint32
	unlock func()
	sealed chan struct{} // closes when it takes no more commits

	commits            [][]byte // those that are durable
	written, allocated int64
}

// begin makes a log, and sees to its retirement. It needs the turn.
func (s *Store) begin() (l *log, err error) {
	// Until the file is locked, a process that opens the store takes it for abandoned, and may lock and delete it.
	for range maxBeginAttempts {
		l, err = create(s.stopping, s.Disk)
		if !errors.Is(err, store.ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	s.background.Go(func() { s.retire(l) })
	return l, nil
}

func create(ctx context.Context, disk store.Disk) (_ *log, err error) {
	name := Dir + "/" + rand.Text()
	l := &log{name: name, salt: saltOf(name), sealed: make(chan struct{}), allocated: minGrowthBytes}
	if err := disk.Create(ctx, name, make([]byte, l.allocated)); err != nil {
		return nil, err
	}
	if l.unlock, err = disk.TryLock(name); err != nil {
		return nil, err
	}
	if there, err := disk.Has(ctx, name); !there {
		l.unlock()
		return nil, errors.Join(err, fs.ErrNotExist)
	}
	return l, nil
}

func (l *log) append(ctx context.Context, disk store.Disk, writes []write) error {
	commit := encode(writes, l.salt)
	end, padBytes := l.written+int64(len(commit)), int64(0)
	if end > l.allocated {
		padBytes = min(end, maxGrowthBytes)
		l.allocated = end + padBytes
	}
	if err := disk.WriteAt(ctx, l.name, l.written, commit, int(padBytes)); err != nil {
		return err
	}
	l.commits, l.written = append(l.commits, commit), end
	return nil
}

// seal ends a log, unless it has ended. It needs the turn.
func (s *Store) seal(l *log) {
	if s.current == l {
		s.current = nil
		s.retiring.Add(1)
		close(l.sealed)
	}
}

// retire waits until a log's time is up, and then tries to retire it for as long as the store is open.
// It goes by the copy in memory, so damage to the file costs nothing while the process lives.
func (s *Store) retire(l *log) {
	defer l.unlock()
	_ = wait.For(s.stopping, l.sealed, maxLogAge) // A close is a reason too.
	s.turn <- struct{}{}
	s.seal(l)
	<-s.turn
	defer s.retiring.Add(-1)

	files := extents{}
	for _, commit := range l.commits {
		decodeWrites(commit[prefixBytes:], files.add)
	}
	l.commits = nil
	ctx := context.WithoutCancel(s.stopping)
	backoff := wait.Backoff{First: 100 * time.Millisecond, Longest: 5 * time.Second}
	for {
		err := files.rewrite(ctx, s.Disk)
		if err == nil {
			err = s.Delete(ctx, l.name)
		}
		if err == nil || backoff.Sleep(s.stopping) != nil {
			return
		}
	}
}
