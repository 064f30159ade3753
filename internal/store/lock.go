package store

import (
	"errors"
	"os"
	"syscall"

	"github.com/rootmeta/rootmeta/region"
)

// Lock locks a directory store until unlock is called or the process ends. An exclusive lock keeps
// out every other. It never waits: a lock that is taken is [region.ErrUnavailable]. Other kinds of
// store have no lock, and for them Lock does nothing.
func Lock(s Store, exclusive bool) (unlock func(), err error) {
	d, ok := directoryOf(s)
	if !ok {
		return func() {}, nil
	}
	how := syscall.LOCK_SH
	if exclusive {
		how = syscall.LOCK_EX
	}
	unlock, err = flock(d.root, how)
	if errors.Is(err, ErrLocked) {
		return nil, region.Errorf(region.ErrUnavailable, "store %s is in use by another process: stop that one, or choose another directory", region.Escape(d.root))
	}
	return unlock, err
}

func (d *directory) TryLock(name string) (unlock func(), err error) {
	return flock(d.path(name), syscall.LOCK_EX)
}

func flock(path string, how int) (unlock func(), err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = file.Close() }
	if err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err != nil {
		unlock()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return unlock, nil
}
