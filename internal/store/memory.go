package store

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tidwall/btree"
)

// Memory is a [Disk] for tests and simulations. It knows which bytes were synced, and like
// Linux it never writes again what a failed sync has dropped.
type Memory struct {
	*disk
	intercept func(Call) error
}

// A disk is what all the views of one Memory share.
type disk struct {
	mu     sync.Mutex
	dirs   map[string]map[string]*memoryFile // by directory, then by base name
	sorted btree.Set[string]                 // the directories
	locks  map[string]bool
}

type memoryFile struct {
	seen, synced []byte
	named        bool // the name is durable
}

// A Call is a moment at which a [Memory.View] can be delayed or failed.
type Call struct {
	// Op is "create", "get", "list", "delete", "write", "sync", "read", "create-unsynced", "has" or "lock".
	// A WriteAt is a "write" and then a "sync", a WriteUnsynced a "write", and a Delete is one "delete" for each name.
	Op   string
	Name string
	// Done says that the call has taken effect, so that an error stands for a lost reply.
	Done bool
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{&disk{dirs: map[string]map[string]*memoryFile{}, locks: map[string]bool{}}, func(Call) error { return nil }}
}

// View returns a handle on the same files that calls intercept before and after each call, and
// fails with its error, if any. Intercept may block.
func (m *Memory) View(intercept func(Call) error) *Memory {
	return &Memory{m.disk, func(call Call) error {
		if err := m.intercept(call); err != nil {
			return err
		}
		return intercept(call)
	}}
}

// Attach returns one process's handle, an [Appender]. After cut, all its calls fail.
func (m *Memory) Attach() (view Store, cut func()) {
	var gone atomic.Bool
	return m.View(func(Call) error {
		if gone.Load() {
			return errors.New("cut off from the store")
		}
		return nil
	}), func() { gone.Store(true) }
}

// WithoutAppend returns s as a plain [Store], which is how S3 looks.
func WithoutAppend(s Store) Store { return struct{ Store }{s} }

// Crash forgets all that was not synced, as a loss of power may.
func (m *Memory) Crash() {
	m.losePower(func() bool { return false })
}

// Tear is a [Memory.Crash] in which a random part of what was not synced has reached the disk.
func (m *Memory) Tear(random *rand.Rand) {
	m.losePower(func() bool { return random.IntN(2) == 0 })
}

func (d *disk) losePower(survives func() bool) {
	const pieceBytes = 32 // far less than a sector, so that small writes tear too
	d.mu.Lock()
	defer d.mu.Unlock()
	d.locks = map[string]bool{}
	for _, dir := range d.sorted.Keys() {
		for _, base := range slices.Sorted(maps.Keys(d.dirs[dir])) {
			file := d.dirs[dir][base]
			if !file.named && !survives() {
				d.remove(dir + base)
				continue
			}
			for at := 0; at < len(file.seen); at += pieceBytes {
				piece := file.seen[at:min(at+pieceBytes, len(file.seen))]
				if !slices.Equal(piece, span(file.synced, int64(at), pieceBytes)) && survives() {
					file.synced = overwrite(file.synced, at, piece)
				}
			}
			file.seen, file.named = slices.Clone(file.synced), true
		}
	}
}

func span(data []byte, offset, limitBytes int64) []byte {
	data = data[min(offset, int64(len(data))):]
	return data[:min(limitBytes, int64(len(data)))]
}

func overwrite(data []byte, offset int, with []byte) []byte {
	data = append(data, make([]byte, max(0, offset+len(with)-len(data)))...)
	copy(data[offset:], with)
	return data
}

func (d *disk) remove(name string) {
	dir, base := path.Split(name)
	if delete(d.dirs[dir], base); len(d.dirs[dir]) == 0 {
		delete(d.dirs, dir)
		d.sorted.Delete(dir)
	}
}

// call runs effect under the lock, between its two interceptions.
func (m *Memory) call(op, name string, effect func() error) error {
	if err := m.intercept(Call{Op: op, Name: name}); err != nil {
		return err
	}
	m.mu.Lock()
	err := effect()
	m.mu.Unlock()
	if err := m.intercept(Call{Op: op, Name: name, Done: true}); err != nil {
		return err
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// with is call for a file that must exist.
func (m *Memory) with(ctx context.Context, op, name string, effect func(*memoryFile)) error {
	if err := Admit(ctx, name); err != nil {
		return err
	}
	return m.call(op, name, func() error {
		dir, base := path.Split(name)
		if m.dirs[dir][base] == nil {
			return fs.ErrNotExist
		}
		effect(m.dirs[dir][base])
		return nil
	})
}

func (d *disk) add(name string, file *memoryFile) error {
	dir, base := path.Split(name)
	if d.dirs[dir][base] != nil {
		return fs.ErrExist
	}
	if d.dirs[dir] == nil {
		d.dirs[dir] = map[string]*memoryFile{}
		d.sorted.Insert(dir)
	}
	d.dirs[dir][base] = file
	return nil
}

// String implements [Store].
func (m *Memory) String() string { return "memory" }

// Create implements [Store].
func (m *Memory) Create(ctx context.Context, name string, data []byte) error {
	if err := Admit(ctx, name); err != nil {
		return err
	}
	return m.call("create", name, func() error {
		dir, _ := path.Split(name)
		for _, neighbour := range m.dirs[dir] {
			neighbour.named = true
		}
		return m.add(name, &memoryFile{seen: slices.Clone(data), synced: slices.Clone(data), named: true})
	})
}

// CreateUnsynced implements [Appender].
func (m *Memory) CreateUnsynced(ctx context.Context, name string, data []byte) error {
	if err := Admit(ctx, name); err != nil {
		return err
	}
	return m.call("create-unsynced", name, func() error { return m.add(name, &memoryFile{seen: slices.Clone(data)}) })
}

// WriteAt implements [Appender].
func (m *Memory) WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	var file *memoryFile
	data = padded(data, padBytes)
	err := m.with(ctx, "write", name, func(f *memoryFile) { file, f.seen = f, overwrite(f.seen, int(offset), data) })
	if err != nil {
		return err
	}
	return m.call("sync", name, func() error {
		file.synced = overwrite(file.synced, int(offset), span(file.seen, offset, int64(len(data))))
		return nil
	})
}

// WriteUnsynced implements [Disk].
func (m *Memory) WriteUnsynced(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	return m.with(ctx, "write", name, func(f *memoryFile) { f.seen = overwrite(f.seen, int(offset), padded(data, padBytes)) })
}

// TryLock implements [Disk]. A loss of power frees every lock.
func (m *Memory) TryLock(name string) (unlock func(), err error) {
	unlock = func() {}
	err = m.call("lock", name, func() error {
		locks := m.locks
		if locks[name] {
			return ErrLocked
		}
		locks[name] = true
		unlock = func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(locks, name)
		}
		return nil
	})
	if err != nil {
		unlock() // No reply is lost on the way from a kernel, so a caller that fails holds nothing.
		return nil, err
	}
	return unlock, nil
}

// Get implements [Store].
func (m *Memory) Get(ctx context.Context, name string) (data []byte, err error) {
	err = m.with(ctx, "get", name, func(f *memoryFile) { data = slices.Clone(f.seen) })
	return data, err
}

// ReadAt implements [Appender].
func (m *Memory) ReadAt(ctx context.Context, name string, offset, limitBytes int64) (data []byte, err error) {
	err = m.with(ctx, "read", name, func(f *memoryFile) { data = slices.Clone(span(f.seen, offset, limitBytes)) })
	return data, err
}

// Has implements [Appender].
func (m *Memory) Has(ctx context.Context, name string) (bool, error) {
	err := m.with(ctx, "has", name, func(*memoryFile) {})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// List implements [Store].
func (m *Memory) List(ctx context.Context, dir string) (names []string, err error) {
	prefix, err := AdmitDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	err = m.call("list", dir, func() error {
		names = slices.Collect(maps.Keys(m.dirs[prefix]))
		m.sorted.Ascend(prefix, func(other string) bool {
			below, ok := strings.CutPrefix(other, prefix)
			if ok && below != "" {
				names = append(names, below[:strings.IndexByte(below, '/')+1])
			}
			return ok
		})
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// Delete implements [Store].
func (m *Memory) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		err := m.with(ctx, "delete", name, func(*memoryFile) { m.remove(name) })
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
