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
	d, ok := s.(*directory)
	if !ok {
		return func() {}, nil
	}
	file, err := os.Open(d.root)
	if err != nil {
		return nil, err
	}
	how := syscall.LOCK_SH
	if exclusive {
		how = syscall.LOCK_EX
	}
	unlock = func() { _ = file.Close() }
	if err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err != nil {
		unlock()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, region.Errorf(region.ErrUnavailable, "store %s is in use by another process: stop that one, or choose another directory", region.Escape(d.root))
		}
		return nil, &os.PathError{Op: "lock", Path: d.root, Err: err}
	}
	return unlock, nil
}
