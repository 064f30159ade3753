package node

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rootmeta/rootmeta/internal/app/identity"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/location"
)

// openStore opens and locks a store. If it has to make a directory that then stays empty, as a
// mistyped one does, it removes that again when the node stops.
func (n *Node) openStore(ctx context.Context, where string, exclusive bool) (store.Store, error) {
	made := missingDirs(where)
	files, err := location.Open(ctx, where)
	if err != nil {
		return nil, err
	}
	unlock, err := store.Lock(files, exclusive)
	if err != nil {
		return nil, err
	}
	n.cleanups = append(n.cleanups, func() error {
		unlock()
		removeUnused(files, made)
		return nil
	})
	if n.config.Secrets == nil {
		err = identity.AdmitWithoutSecret(ctx, files)
	}
	return files, err
}

// noteSecret is for a master that has been admitted to the store.
func (n *Node) noteSecret(ctx context.Context, files store.Store) error {
	if n.config.Secrets == nil {
		return nil
	}
	return identity.NoteSecret(ctx, files)
}

// missingDirs returns a directory and its parents, as far as they do not exist.
func missingDirs(where string) (dirs []string) {
	if strings.Contains(where, "://") {
		return nil
	}
	for dir := filepath.Clean(where); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		dirs = append(dirs, dir)
	}
	return dirs
}

func removeUnused(files store.Store, dirs []string) {
	if len(dirs) == 0 {
		return
	}
	unlock, err := store.Lock(files, true) // Another process may be about to found a cluster there.
	if err != nil {
		return
	}
	defer unlock()
	for _, dir := range dirs {
		if os.Remove(dir) != nil { // It is not empty.
			return
		}
	}
}
