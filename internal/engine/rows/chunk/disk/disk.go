// Package disk keeps the pages of cached chunks in Badger, on a local disk. Nothing in it outlives the process.
//
// Badger frees a disk only by writing more to it, and a write to a full one kills the process. So
// nothing is ever deleted from Badger. Chunks are added to the newest of a few generations, each an
// instance of its own, and room is made by removing a whole one:
//
//   - the oldest, when a chunk would pass the cache's size or leave too little disk or too few descriptors;
//   - the emptiest, once most of the cache is dead, after copying out what still lives in it.
package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"unsafe"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/klauspost/compress/s2"
	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// pagesDir is the only thing in the cache directory that is ever wiped, so a mistyped
	// directory loses nothing.
	pagesDir = "rootmeta-pages"
	// Pages are compressed. Those of an index, whose rows are much alike, shrink so far that
	// maxPackedPages of them, some 700,000 routes, also stay in memory, where they are quicker to read.
	maxPackedPages = 48 << 10
	maxPackedBytes = chunk.PageBytes * 2 / 5
	// A reader has its buffer while it queues for Badger's locks, so a crowd could fill the memory with them.
	// Pages that a large record has swollen past swollenBytes share readingBytes for each processor.
	swollenBytes = 16 << 10
	readingBytes = 2 << 20
)

// Config bounds a cache. A bound of zero is none.
type Config struct {
	Dir string
	// Bytes and Files are what it may have on disk and open, and MemoryBytes is for compressed pages.
	Bytes, MemoryBytes int64
	Files              int
}

type disk struct {
	Config
	lock    *os.File
	packed  *lru.Cache[chunk.PageKey, []byte]
	statfs  func(string, *syscall.Statfs_t) error
	reading *semaphore.Weighted

	// writing is held to add to a generation, or to make or remove one. It is taken before mu.
	writing sync.Mutex
	closed  bool
	made    int           // generations, ever
	unfreed []*generation // removed, but with no room to close them yet

	mu          sync.RWMutex
	generations []*generation // oldest first
	chunks      map[uint64]placed

	stop, stopped chan struct{}
}

// placed says where a chunk is. Its pages are compressed, and laid end to end.
type placed struct {
	in   *generation
	ends []uint32 // of each page
}

func (p placed) bytes() int64 { return int64(p.ends[len(p.ends)-1]) }

// Open returns an empty store of pages, and wipes what an earlier run left in its directory.
func Open(config Config) (chunk.Pages, error) { return open(config, syscall.Statfs) }

func open(config Config, statfs func(string, *syscall.Statfs_t) error) (*disk, error) {
	d := &disk{
		Config: config, statfs: statfs, chunks: map[uint64]placed{},
		reading: semaphore.NewWeighted(int64(readingBytes * runtime.GOMAXPROCS(0))),
		stop:    make(chan struct{}), stopped: make(chan struct{}),
	}
	d.Dir = filepath.Join(config.Dir, pagesDir)
	packedPages := maxPackedPages
	if config.MemoryBytes > 0 {
		packedPages = min(packedPages, 1+int(config.MemoryBytes/maxPackedBytes))
	}
	d.packed, _ = lru.New[chunk.PageKey, []byte](packedPages) // It refuses only a size below 1.
	if err := d.lockAndWipe(); err != nil {
		if d.lock != nil {
			_ = d.lock.Close() // Nothing was written to it.
		}
		return nil, fmt.Errorf("cache directory %s: %w", region.Escape(config.Dir), err)
	}
	go d.keepClean()
	return d, nil
}

func (d *disk) lockAndWipe() (err error) {
	if err := os.MkdirAll(filepath.Dir(d.Dir), 0o750); err != nil {
		return err
	}
	if d.lock, err = os.OpenFile(d.Dir+".lock", os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return err
	}
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return region.Errorf(region.ErrInvalid, "another server is using it; give each its own")
	} else if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(d.Dir), os.Mkdir(d.Dir, 0o700))
}

func (d *disk) Put(id uint64, pages []chunk.Page) error {
	var all, plain, packed []byte
	ends := make([]uint32, len(pages))
	for n, p := range pages {
		plain = append(plain[:0], p...)
		packed = s2.Encode(packed[:cap(packed)], plain)
		if len(all)+len(packed) > cap(all) { // The pages that are left will shrink about as much as this one.
			all = slices.Grow(all, min(len(packed), chunk.PageBytes)*(len(pages)-n)*9/8+len(packed))
		}
		all = append(all, packed...)
		ends[n] = uint32(len(all))
		d.keep(chunk.PageKey{Chunk: id, N: n}, packed)
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	in, err := d.add(id, all)
	if err != nil {
		return fmt.Errorf("%s: %w", region.Escape(d.Dir), err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.place(id, placed{in, ends})
	return nil
}

// keep holds a page in memory too, if it has shrunk well.
func (d *disk) keep(key chunk.PageKey, packed []byte) {
	if len(packed) <= maxPackedBytes {
		d.packed.Add(key, slices.Clone(packed))
	}
}

// place needs mu, as does unplace.
func (d *disk) place(id uint64, p placed) {
	d.unplace(id)
	d.chunks[id] = p
	p.in.liveBytes += p.bytes()
}

func (d *disk) unplace(id uint64) (pages int) {
	p, found := d.chunks[id]
	if found {
		delete(d.chunks, id)
		p.in.liveBytes -= p.bytes()
	}
	return len(p.ends)
}

func (d *disk) Remove(id uint64) {
	d.mu.Lock()
	pages := d.unplace(id)
	d.mu.Unlock()
	for n := range pages {
		d.packed.Remove(chunk.PageKey{Chunk: id, N: n})
	}
}

func (d *disk) Get(key chunk.PageKey, length int) (_ chunk.Page, err error) {
	if length > swollenBytes {
		share := int64(min(length, readingBytes))
		_ = d.reading.Acquire(context.Background(), share) // It fails only when its context ends.
		defer d.reading.Release(share)
	}
	packed, held := d.packed.Get(key)
	if !held {
		if packed, err = d.read(key); err != nil {
			return "", err
		}
		d.keep(key, packed)
	}
	whole := make([]byte, length)
	if n, err := s2.DecodedLen(packed); err != nil || n != length {
		return "", errors.New("it has changed its length")
	}
	_, err = s2.Decode(whole, packed)
	// Nothing else refers to the bytes, and a copy would double what a read allocates.
	return chunk.Page(unsafe.String(unsafe.SliceData(whole), length)), err //nolint:gosec // As above.
}

func (d *disk) read(key chunk.PageKey) ([]byte, error) {
	d.mu.RLock()
	p, found := d.chunks[key.Chunk]
	d.mu.RUnlock()
	if !found {
		return nil, fs.ErrNotExist
	}
	var from uint32
	if key.N > 0 {
		from = p.ends[key.N-1]
	}
	return p.in.read(key.Chunk, int(from), int(p.ends[key.N]))
}

func (d *disk) Close() error {
	close(d.stop)
	<-d.stopped
	d.writing.Lock()
	defer d.writing.Unlock()
	d.closed = true
	for len(d.generations) > 0 {
		d.evict(d.generations[0])
	}
	return errors.Join(os.RemoveAll(d.Dir), d.lock.Close())
}
