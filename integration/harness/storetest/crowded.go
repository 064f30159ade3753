package storetest

import (
	"context"
	"io/fs"
	"sync"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/wal"
)

const (
	// The crowd's writes are to this name. They never reach the disk.
	crowdFile = "the crowd's"
	crowdSize = 8
)

// A Crowded is the store of a process in which other regions are for ever in the middle of a write. So each
// small write goes through the log, however few the test makes at once.
type Crowded struct {
	*wal.Store
	leave func()
}

// OpenCrowded is [wal.Open] for a [Crowded].
func OpenCrowded(ctx context.Context, disk store.Disk) (*Crowded, error) {
	slow := stallingDisk{disk, make(chan struct{}), make(chan struct{})}
	s, err := wal.Open(ctx, slow)
	if err != nil {
		return nil, err
	}
	var crowd sync.WaitGroup
	for range crowdSize {
		crowd.Go(func() { _ = s.WriteAt(context.WithoutCancel(ctx), crowdFile, 0, []byte{1}, 0) }) // It always fails.
		<-slow.arrived
	}
	return &Crowded{s, sync.OnceFunc(func() { close(slow.released); crowd.Wait() })}, nil
}

// Close sends the crowd away, and closes the store.
func (c *Crowded) Close() error {
	c.leave()
	return c.Store.Close()
}

type stallingDisk struct {
	store.Disk
	arrived, released chan struct{}
}

func (d stallingDisk) stall() error {
	d.arrived <- struct{}{}
	<-d.released
	return fs.ErrNotExist
}

func (d stallingDisk) WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if name == crowdFile {
		return d.stall()
	}
	return d.Disk.WriteAt(ctx, name, offset, data, padBytes)
}

func (d stallingDisk) WriteUnsynced(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if name == crowdFile {
		return d.stall()
	}
	return d.Disk.WriteUnsynced(ctx, name, offset, data, padBytes)
}
