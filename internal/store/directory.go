package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

const (
	// TemporaryPrefix begins the name of a file that Create has not yet published.
	TemporaryPrefix = ".tmp-"
	// abandonedAfter is the age at which such a file is taken to be left over from a crash.
	abandonedAfter = time.Hour
	// maxRootedDirs bounds the memory of which directories are durable. Forgetting costs an fsync.
	maxRootedDirs = 1 << 16

	dirMode  = 0o750
	fileMode = 0o640
)

// A directory is a store on a local file system. It keeps no file open between calls.
type directory struct {
	root string

	mu     sync.Mutex
	rooted map[string]bool // directories whose own names are known to be durable
}

// OpenDirectory opens a store in a directory, which it creates if need be.
func OpenDirectory(location string) (Disk, error) {
	root, err := filepath.Abs(location)
	if err == nil {
		err = makeRoot(root)
	}
	if err != nil {
		return nil, region.Errorf(region.ErrInvalid, "cannot use %s as a store: %s", region.Escape(location), region.Escape(err.Error()))
	}
	return &directory{root: root, rooted: map[string]bool{}}, nil
}

// directoryOf returns the directory that s is, or wraps.
func directoryOf(s Store) (*directory, bool) {
	if wrapper, ok := s.(interface{ Unwrap() Store }); ok {
		s = wrapper.Unwrap()
	}
	d, ok := s.(*directory)
	return d, ok
}

// makeRoot is a durable os.MkdirAll.
func makeRoot(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return os.MkdirAll(dir, dirMode) // refuses what is not a directory
	}
	parent := filepath.Dir(dir)
	if err := makeRoot(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	return syncDir(parent)
}

func (d *directory) String() string { return d.root }

func (d *directory) path(name string) string { return d.root + "/" + name }

func (d *directory) Create(ctx context.Context, name string, data []byte) error {
	if err := Admit(ctx, name); err != nil {
		return err
	}
	dir := filepath.Dir(d.path(name))
	temporary := filepath.Join(dir, TemporaryPrefix+rand.Text())
	err := writeNew(temporary, data, (*os.File).Sync)
	if err == nil {
		err = os.Link(temporary, d.path(name)) // unlike a rename, it never replaces
	}
	_ = os.Remove(temporary) // List removes it later if this fails
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A caller that loses the race acts on the winner's file, so that must be durable too.
	if err := d.syncUp(dir); err != nil {
		return err
	}
	if err != nil {
		return &fs.PathError{Op: "create", Path: d.path(name), Err: fs.ErrExist}
	}
	return nil
}

func (d *directory) CreateUnsynced(ctx context.Context, name string, data []byte) error {
	if err := Admit(ctx, name); err != nil {
		return err
	}
	return writeNew(d.path(name), data, func(*os.File) error { return nil })
}

func (d *directory) RenameUnsynced(ctx context.Context, name, to string) error {
	if err := cmp.Or(Admit(ctx, name), Admit(ctx, to)); err != nil {
		return err
	}
	if err := syscall.Rename(d.path(name), d.path(to)); err != nil { // os.Rename would look at both first.
		return &fs.PathError{Op: "rename", Path: d.path(name), Err: err}
	}
	return nil
}

func writeNew(path string, data []byte, finish func(*os.File) error) error {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	file, err := os.OpenFile(path, flags, fileMode)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), dirMode); err == nil {
			file, err = os.OpenFile(path, flags, fileMode)
		}
	}
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = finish(file)
	}
	if err != nil {
		_ = os.Remove(path) // On a full disk, each attempt would leave an empty file.
	}
	return errors.Join(err, file.Close())
}

// syncUp makes the names in dir durable, and the path to it: whoever made a directory may have
// died before syncing its parent.
func (d *directory) syncUp(dir string) error {
	if err := syncDir(dir); err != nil {
		return err
	}
	d.mu.Lock()
	rooted := dir == d.root || d.rooted[dir]
	d.mu.Unlock()
	if rooted {
		return nil
	}
	if err := d.syncUp(filepath.Dir(dir)); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.rooted) == maxRootedDirs {
		clear(d.rooted)
	}
	d.rooted[dir] = true
	return nil
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (d *directory) WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if err := Admit(ctx, name); err != nil {
		return err
	}
	return writeAt(d.path(name), offset, padded(data, padBytes), true)
}

func (d *directory) WriteUnsynced(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if err := Admit(ctx, name); err != nil {
		return err
	}
	return writeAt(d.path(name), offset, padded(data, padBytes), false)
}

func padded(data []byte, padBytes int) []byte {
	return append(slices.Clip(data), make([]byte, padBytes)...)
}

func (d *directory) Get(ctx context.Context, name string) ([]byte, error) {
	if err := Admit(ctx, name); err != nil {
		return nil, err
	}
	return os.ReadFile(d.path(name))
}

func (d *directory) ReadAt(ctx context.Context, name string, offset, limitBytes int64) ([]byte, error) {
	if err := Admit(ctx, name); err != nil {
		return nil, err
	}
	file, err := os.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, max(0, min(limitBytes, info.Size()-offset)))
	n, err := file.ReadAt(data, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

func (d *directory) Has(ctx context.Context, name string) (bool, error) {
	if err := Admit(ctx, name); err != nil {
		return false, err
	}
	switch err := syscall.Access(d.path(name), syscall.F_OK); {
	case err == nil:
		return true, nil
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	default:
		return false, &fs.PathError{Op: "access", Path: d.path(name), Err: err}
	}
}

func (d *directory) List(ctx context.Context, dir string) ([]string, error) {
	prefix, err := AdmitDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	names, err := list(d.path(prefix), false)
	slices.Sort(names)
	return names, err
}

// list returns the names in dir, or with justOne, enough to tell whether there are any.
func list(dir string, justOne bool) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, TemporaryPrefix):
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
				_ = os.Remove(dir + name) // at worst it stays, unseen
			}
		case entry.IsDir():
			below, err := list(dir+name+"/", true)
			if err != nil {
				return nil, err
			}
			if len(below) > 0 {
				names = append(names, name+"/")
			}
		default:
			names = append(names, name)
		}
		if justOne && len(names) > 0 {
			break
		}
	}
	return names, nil
}

func (d *directory) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := Admit(ctx, name); err != nil {
			return err
		}
		if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
