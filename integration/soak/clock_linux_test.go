package soak

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A clock is the file from which testdata/skewed learns how wrong its wall clock is.
type clock struct {
	t    *testing.T
	file *os.File
}

func newClock(t *testing.T) clock {
	file, err := os.Create(filepath.Join(t.TempDir(), "clock"))
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	c := clock{t, file}
	c.set(0)
	return c
}

func (c clock) set(offset time.Duration) {
	_, err := c.file.WriteAt(binary.NativeEndian.AppendUint64(nil, uint64(offset/time.Second)), 0)
	must(c.t, err)
}
