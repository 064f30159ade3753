//go:build !linux

package store

import (
	"errors"
	"os"
)

func writeAt(path string, offset int64, data []byte, sync bool) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, offset); err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
