package store

import (
	"errors"
	"io/fs"
	"syscall"
)

// writeAt is on the path of every write, so it makes four system calls and no more: an
// os.File would add as many again, and its Sync would wait for the file's times as well.
func writeAt(path string, offset int64, data []byte, sync bool) error {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer syscall.Close(fd) //nolint:errcheck // Only a sync can say whether the bytes have been written.
	for len(data) > 0 {
		n, err := syscall.Pwrite(fd, data, offset)
		if errors.Is(err, syscall.EINTR) {
			continue
		} else if err != nil {
			return &fs.PathError{Op: "write", Path: path, Err: err}
		}
		data, offset = data[n:], offset+int64(n)
	}
	if !sync {
		return nil
	}
	if err := syscall.Fdatasync(fd); err != nil {
		return &fs.PathError{Op: "sync", Path: path, Err: err}
	}
	return nil
}
