//go:build !linux

package store

import (
	"errors"
	"os"
)

func writeDurably(path string, offset int64, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, offset); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
