// Package postgres is a [store.Store] in a PostgreSQL database: a table of files, in which the calls that wait in one
// process share a statement. The bytes of large files are apart, in another table or in a bucket.
//
// Every statement, even one that only reads, is a commit: it advances a counter of this process, on condition that all of
// the process's counters are where it last saw them. See lane.go. That one rule gives the store its promises:
//
//   - What a call has seen is on the synchronous standbys, for the commit has waited for them. So "it exists" is
//     durable, and a primary that has been deposed answers nothing, and renews no lease.
//   - A statement whose reply was lost is settled by making it again. So a restart of the database is a pause.
//   - A database that has gone back in time is noticed by any process that has lost a commit. See rewind.go.
//
// Each commit is one statement. In a longer transaction, a client that froze would hold the name of a fence for good.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"io/fs"
	"path"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// maxInlineBytes is the size of the largest file whose bytes are in its row. A larger one would hold up the journals.
const maxInlineBytes = 256 << 10

// maxNameBytes is within what an index can hold.
const maxNameBytes = 2048

// A Store is one process's handle on a database.
type Store struct {
	*database
	bucket    store.Store // may be nil
	transfers *semaphore.Weighted
	sweeping  sync.WaitGroup

	creates *lane[creation]
	gets    *lane[reading]
	lists   *lane[listing]
	deletes *lane[deletion]
	chores  *lane[chore]
}

// A nonce tells one Create from all others.
type nonce = [16]byte

func newNonce() (n nonce) {
	_, _ = rand.Read(n[:]) // It cannot fail.
	return n
}

// String returns the location, without its password.
func (s *Store) String() string { return s.where }

func (s *Store) failure(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: s.where + "/" + name, Err: err}
}

func admit(ctx context.Context, name string) error {
	return cmp.Or(store.Admit(ctx, name), checkName(name))
}

// checkName refuses what the table cannot hold, which would fail the other calls of its statement too.
func checkName(name string) error {
	if len(name) > maxNameBytes || strings.ContainsRune(name, 0) {
		return region.Errorf(region.ErrInvalid, `bad file name "%.256s"`, region.Escape(name))
	}
	return nil
}

// names are those of files, as the table has them. A directory ends in a slash, unless it is the top.
type names struct{ dirs, bases []string }

func (n *names) add(name string) {
	dir, base := path.Split(name)
	n.dirs, n.bases = append(n.dirs, dir), append(n.bases, base)
}
