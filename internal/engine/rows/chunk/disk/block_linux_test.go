package disk

import (
	"syscall"
	"testing"
)

func TestFreeBlocksAreNotOfTheSizeOfATransfer(t *testing.T) {
	d, err := open(Config{Dir: t.TempDir()}, func(_ string, stat *syscall.Statfs_t) error {
		stat.Bsize, stat.Frsize, stat.Bavail = 1<<20, 4<<10, 1<<18
		return nil
	})
	must(t, err)
	defer func() { must(t, d.Close()) }()
	if free, err := d.freeBytes(); free != 1<<30 || err != nil {
		t.Errorf("%d bytes are free, want 1 GiB: %v", free, err)
	}
}
