// Package store keeps named files in a directory, PostgreSQL, an S3 bucket or memory.
//
// Every store promises that a created file appears whole or not at all, that of several callers
// who create one name exactly one succeeds, and that a read or a listing sees every change that
// finished before it began. Names are slash-separated paths, as in [io/fs].
package store

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"syscall"

	"github.com/rootmeta/rootmeta/region"
)

// A Store holds files that never change. It is safe for concurrent use.
type Store interface {
	// Create writes a file, atomically and durably, or returns [fs.ErrExist] if the name is taken.
	// After any other error the file may exist, now or later.
	Create(ctx context.Context, name string, data []byte) error
	// Get returns a file's bytes, which the caller may keep, or [fs.ErrNotExist].
	Get(ctx context.Context, name string) ([]byte, error)
	// List returns the base names of all that is directly in dir, sorted; "" is the top. The name of
	// a directory ends in "/", and a directory exists only while there is a file below it.
	List(ctx context.Context, dir string) ([]string, error)
	// Delete removes files, in no particular order. One that is absent is no error, and one that is
	// removed just before a loss of power may come back.
	Delete(ctx context.Context, names ...string) error
	// String returns the location, for messages.
	String() string
}

// An Appender is a [Store] whose files can also be extended in place. All who use it share one
// machine, so they see each other's changes before those are durable, and lose power together.
type Appender interface {
	Store
	// WriteAt writes into a file that exists, and makes those bytes durable. After an error, readers
	// may see bytes that no later call will ever make durable. It adds padBytes of zeros, which need not last.
	//
	// The caller must write no byte twice, but for padding, and must never give the file's name to another.
	WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error
	// ReadAt returns a file's bytes from offset on, up to limitBytes of them.
	ReadAt(ctx context.Context, name string, offset, limitBytes int64) ([]byte, error)
	// CreateUnsynced is Create without the wait for the disk. The name is durable after the next Create in
	// the same directory; the bytes may never be.
	CreateUnsynced(ctx context.Context, name string, data []byte) error
	// RenameUnsynced gives a file another name in its directory, and replaces any file of that name. After a loss of
	// power it may have either name. It costs far less than making one file and deleting another.
	RenameUnsynced(ctx context.Context, name, to string) error
	// Has reports whether a file exists.
	Has(ctx context.Context, name string) (bool, error)
}

// A Peeker is a [Store] that may be able to read a little of a file for much less than all of it.
type Peeker interface {
	// Peek returns a file's bytes from offset on, up to limitBytes of them. It promises nothing: they may be those of
	// a file that has been deleted or replaced. So the caller checks them, and after any failure calls Get.
	//
	// With a limit of zero it only sees that the bytes are there, which a listing does not show if they are kept
	// apart from the name. It may support that where it supports no other limit.
	Peek(ctx context.Context, name string, offset, limitBytes int64) ([]byte, error)
}

// A Disk is an [Appender] with what it takes to share its syncs, as package wal does.
type Disk interface {
	Appender
	// WriteUnsynced is WriteAt without the wait for the disk.
	WriteUnsynced(ctx context.Context, name string, offset int64, data []byte, padBytes int) error
	// TryLock locks a file or a directory until unlock is called or the process ends, or fails with [ErrLocked].
	TryLock(name string) (unlock func(), err error)
}

// ErrLocked says that somebody else holds a lock.
var ErrLocked = errors.New("it is locked")

// Prune removes what a store keeps of a directory that is empty, and will have no file that matters again:
// if it were made anew, other processes would take its name for durable.
func Prune(s Store, dir string) {
	if d, ok := directoryOf(s); ok && fs.ValidPath(dir) {
		_ = syscall.Rmdir(d.path(dir)) // At worst it stays, unseen.
	}
}

// Admit refuses a call whose context has ended, or whose name could lead out of the store.
func Admit(ctx context.Context, name string) error {
	if name == "." || !fs.ValidPath(name) || strings.Contains(name, TemporaryPrefix) {
		return region.Errorf(region.ErrInvalid, `bad file name "%s"`, region.Escape(name))
	}
	return ctx.Err()
}

// AdmitDir is Admit for a directory. It returns the prefix of the names in it.
func AdmitDir(ctx context.Context, dir string) (prefix string, err error) {
	if dir == "" || dir == "." {
		return "", ctx.Err()
	}
	dir = strings.TrimSuffix(dir, "/")
	return dir + "/", Admit(ctx, dir)
}

// UnlessExists passes on the error of a Create, unless it only says that the file is there already.
func UnlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
