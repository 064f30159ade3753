// Package groups keeps what kind each named group of servers is. The first server to join decides.
//
//	groups/<SHA-256 of the name>.rows    an empty file: row-store servers, whose tables have files
//	groups/<SHA-256 of the name>.own     users' own programs, which keep their state themselves
package groups

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const dir = "groups"

func fileName(group string, rowStore bool) string {
	if rowStore {
		return fmt.Sprintf("%x.rows", sha256.Sum256([]byte(group)))
	}
	return fmt.Sprintf("%x.own", sha256.Sum256([]byte(group)))
}

// RowStore asks the store whether a named group is one of row-store servers.
func RowStore(ctx context.Context, s store.Store, group string) (bool, error) {
	_, err := s.Get(ctx, dir+"/"+fileName(group, true))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, region.Errorf(region.ErrUnavailable, "reading the kind of group %s: %v", group, err)
	}
	return err == nil, nil
}

// Kinds is the master's copy of the files. Nobody else writes them.
type Kinds struct {
	store store.Store
	mu    sync.Mutex
	files map[string]bool
}

// Load reads the kinds.
func Load(ctx context.Context, s store.Store) (*Kinds, error) {
	names, err := s.List(ctx, dir)
	k := &Kinds{store: s, files: map[string]bool{}}
	for _, name := range names {
		k.files[name] = true
	}
	return k, err
}

// Is reports whether a named group is known to be of a kind.
func (k *Kinds) Is(group string, rowStore bool) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.files[fileName(group, rowStore)]
}

// Set makes a group of one kind, in place of the other. Calls must come one at a time.
func (k *Kinds) Set(ctx context.Context, group string, rowStore bool) error {
	name, other := fileName(group, rowStore), fileName(group, !rowStore)
	err := k.store.Delete(ctx, dir+"/"+other)
	if err == nil {
		k.note(other, false)
		err = k.store.Create(ctx, dir+"/"+name, nil)
	}
	if store.UnlessExists(err) != nil {
		return region.Errorf(region.ErrUnavailable, "recording the kind of group %s: %v", group, err)
	}
	k.note(name, true)
	return nil
}

func (k *Kinds) note(name string, exists bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.files[name] = exists
}
