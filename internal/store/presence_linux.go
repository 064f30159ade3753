package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// All who use a directory share a machine, so its kernel can say that a process has ended, which no
// timeout can. A presence is a lock on one byte of the directory itself, and leaves nothing behind.

// ShowPresence holds a presence until withdraw is called, which may be repeated, or the process ends.
// Where a store cannot show one, it does nothing.
func ShowPresence(s Store, id uint64) (withdraw func()) {
	file, _, err := lockByte(s, id, unix.F_OFD_SETLK, unix.F_RDLCK)
	if err != nil {
		return func() {}
	}
	return func() { _ = file.Close() }
}

// Present reports whether anybody holds a presence. That nobody does means something only to a caller who has seen it held.
func Present(s Store, id uint64) (bool, error) {
	file, holder, err := lockByte(s, id, unix.F_OFD_GETLK, unix.F_WRLCK)
	if err != nil {
		return false, err
	}
	return holder != unix.F_UNLCK, file.Close()
}

func lockByte(s Store, id uint64, command int, kind int16) (_ *os.File, found int16, err error) {
	d, ok := directoryOf(s)
	if !ok {
		return nil, 0, errors.ErrUnsupported
	}
	file, err := os.Open(d.root)
	if err != nil {
		return nil, 0, err
	}
	lock := unix.Flock_t{Type: kind, Start: int64(id), Len: 1}
	if err := unix.FcntlFlock(file.Fd(), command, &lock); err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, lock.Type, nil
}
