package disk

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
)

const (
	// generations is how many share the cache, so an eviction takes that part of it.
	generations = 4
	// So much of the disk, and so many descriptors, are left to others. Closing needs a little of each.
	spareBytes, closingBytes = 64 << 20, 4 << 20
	spareFiles, closingFiles = 32, 4
	// slackBytes may be dead, besides as many as live, before the cache is cleaned.
	slackBytes = 32 << 20
	cleanEvery = time.Second
)

// add writes a chunk to the newest generation, once there is room. It needs writing, as do all here.
func (d *disk) add(id uint64, data []byte) (*generation, error) {
	if d.closed {
		return nil, errors.New("it is closed")
	}
	bytes := int64(len(data))
	if d.Bytes > 0 && bytes > d.Bytes {
		return nil, fmt.Errorf("a chunk of %d KiB is larger than --cache-size", bytes>>10)
	}
	for err := d.checkRoom(bytes); err != nil; err = d.checkRoom(bytes) {
		if len(d.generations) == 0 {
			return nil, err
		}
		d.evict(d.generations[0])
	}
	g, err := d.newest()
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	g.bytes += bytes
	d.mu.Unlock()
	if err := g.write(id, data); err != nil {
		d.evict(g)
		return nil, err
	}
	return g, nil
}

// newest returns the generation to write to, and begins another once that has its share.
func (d *disk) newest() (*generation, error) {
	used, _, _ := d.usage()
	free, _ := d.freeBytes() // checkRoom has just had it.
	capacity := min(cmp.Or(d.Bytes, math.MaxInt64), used+free-spareBytes)
	if n := len(d.generations); n > 0 && !d.generations[n-1].sealed.Load() && d.generations[n-1].bytes < capacity/generations {
		return d.generations[n-1], nil
	}
	d.made++
	g, err := openGeneration(filepath.Join(d.Dir, strconv.Itoa(d.made)), min(max(capacity/(4*generations), 1<<20), maxLogFileBytes))
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.generations = append(d.generations, g)
	return g, nil
}

func (d *disk) usage() (bytes, liveBytes int64, files int) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, g := range d.generations {
		bytes, liveBytes, files = bytes+g.bytes, liveBytes+g.liveBytes, files+g.files()
	}
	return bytes, liveBytes, files
}

func (d *disk) checkRoom(more int64) error {
	switch bytes, _, files := d.usage(); {
	case d.Bytes > 0 && bytes+more > d.Bytes:
		return errors.New("it has reached --cache-size")
	case d.Files > 0 && files > d.Files:
		return errors.New("it has its share of `ulimit -n` open")
	}
	return d.checkSpare(spareBytes+more, spareFiles)
}

// checkSpare comes before anything that has Badger write, as it dies of a full disk and of a file that it cannot open.
func (d *disk) checkSpare(bytes int64, files int) error {
	if free, err := d.freeBytes(); err != nil {
		return err
	} else if free < bytes {
		return fmt.Errorf("its disk has %d MiB free, and it leaves %d MiB to others", free>>20, spareBytes>>20)
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	lowestFree, err := syscall.Dup(int(d.lock.Fd()))
	if err == nil {
		err = syscall.Close(lowestFree)
	}
	if err != nil || uint64(lowestFree+files) > limit.Cur {
		return fmt.Errorf("the process has nearly its limit of %d files open (`ulimit -n`)", limit.Cur)
	}
	return nil
}

func (d *disk) freeBytes() (int64, error) {
	var stat syscall.Statfs_t
	err := d.statfs(filepath.Dir(d.Dir), &stat)
	return int64(stat.Bavail * countedBytes(&stat)), err
}

// evict forgets a generation and its chunks.
func (d *disk) evict(g *generation) {
	d.mu.Lock()
	d.generations = slices.DeleteFunc(d.generations, func(other *generation) bool { return other == g })
	for id, p := range d.chunks {
		if p.in == g {
			d.unplace(id)
		}
	}
	d.mu.Unlock()
	g.empty()
	d.unfreed = append(d.unfreed, g)
	d.freeEvicted()
}

func (d *disk) freeEvicted() {
	for len(d.unfreed) > 0 && d.checkSpare(closingBytes, closingFiles) == nil {
		d.unfreed[0].free()
		d.unfreed = slices.Delete(d.unfreed, 0, 1)
	}
}

// keepClean gives back the room of dead chunks, and of live ones when something else needs the disk.
func (d *disk) keepClean() {
	defer close(d.stopped)
	ticker := time.NewTicker(cleanEvery)
	defer ticker.Stop()
	for {
		select {
		case <-d.stop:
			return
		case <-ticker.C:
		}
		for d.cleanOnce() {
			if wait.Closed(d.stop) {
				return
			}
		}
	}
}

// cleanOnce takes one short step, so that no Put waits for long, and reports whether there may be more.
func (d *disk) cleanOnce() (more bool) {
	d.writing.Lock()
	defer d.writing.Unlock()
	if d.freeEvicted(); len(d.generations) == 0 {
		return false
	}
	if d.checkSpare(spareBytes/2, 0) != nil {
		d.evict(d.generations[0])
		return true
	}
	g, id, p, due := d.emptiest()
	switch {
	case !due:
		return false
	case p.in == nil:
		d.evict(g)
		return true
	}
	g.sealed.Store(true)
	data, err := g.read(id, 0, int(p.bytes()))
	if err == nil {
		p.in, err = d.add(id, data)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, wanted := d.chunks[id]; wanted && err == nil {
		d.place(id, p)
	} else {
		d.unplace(id)
	}
	return true
}

// emptiest returns the generation that is due to go, if one is, and any chunk that still lives in it.
func (d *disk) emptiest() (g *generation, id uint64, p placed, due bool) {
	bytes, liveBytes, _ := d.usage()
	d.mu.RLock()
	defer d.mu.RUnlock()
	g = slices.MaxFunc(d.generations, func(a, b *generation) int { return cmp.Compare(a.bytes-2*a.liveBytes, b.bytes-2*b.liveBytes) })
	if i := slices.IndexFunc(d.generations, func(g *generation) bool { return g.sealed.Load() }); i >= 0 {
		g = d.generations[i]
	}
	if due = g.sealed.Load() || g.liveBytes == 0 && g.bytes > slackBytes/8 || bytes > 2*liveBytes+slackBytes; !due {
		return g, 0, placed{}, false
	}
	for id, p := range d.chunks {
		if p.in == g {
			return g, id, p, true
		}
	}
	return g, 0, placed{}, true
}
