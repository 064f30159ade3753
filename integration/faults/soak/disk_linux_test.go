package soak

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rootmeta/rootmeta/integration/harness/bridge"
)

const (
	// diskBytes is a bound: only what is written takes memory.
	diskBytes = 4 << 30
	// slackBytes is what may be written between measuring a disk and shrinking it.
	slackBytes = 8 << 20
)

// A disk is a directory. With namespaces it is a file system of its own, which can be filled.
type disk struct {
	t   *testing.T
	dir string
}

func newDisk(t *testing.T, dir string) *disk {
	d := &disk{t, dir}
	if bridge.Isolated() {
		d.mount(0, diskBytes)
		t.Cleanup(func() { must(t, unix.Unmount(d.dir, unix.MNT_DETACH)) })
	}
	return d
}

// storeDisk is on the machine's own disk if -disk names a directory there. That one is never filled.
func storeDisk(t *testing.T) *disk {
	if *diskFlag == "" {
		return newDisk(t, t.TempDir())
	}
	dir, err := os.MkdirTemp(*diskFlag, "rootmeta-soak-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return &disk{t, dir}
}

func (d *disk) mount(flags uintptr, bytes uint64) {
	must(d.t, unix.Mount("tmpfs", d.dir, "tmpfs", flags, fmt.Sprint("size=", bytes)))
}

// shrink leaves so little room that ballast is cheap.
func (d *disk) shrink() {
	var fs unix.Statfs_t
	must(d.t, unix.Statfs(d.dir, &fs))
	d.mount(unix.MS_REMOUNT, (fs.Blocks-fs.Bfree)*uint64(fs.Bsize)+slackBytes)
}

// topUp leaves no byte free.
func (d *disk) topUp() {
	file, err := os.OpenFile(d.ballast(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(d.t, err)
	defer file.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, unix.ENOSPC) {
		d.t.Fatal(err)
	}
}

func (d *disk) free() {
	must(d.t, os.RemoveAll(d.ballast()))
	d.mount(unix.MS_REMOUNT, diskBytes)
}

func (d *disk) ballast() string { return filepath.Join(d.dir, ".ballast") }
