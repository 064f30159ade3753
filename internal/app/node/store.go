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
	"github.com/rootmeta/rootmeta/internal/store/postgres"
	"github.com/rootmeta/rootmeta/internal/store/wal"
	"github.com/rootmeta/rootmeta/region"
)

// openStore opens a store until the node stops, and sees that the node may use it.
func (n *Node) openStore(ctx context.Context, where string, exclusive bool) (files store.Store, err error) {
	switch {
	case postgres.Names(where):
		files, err = n.openDatabase(ctx, where)
	case n.config.Bucket != "":
		err = region.Errorf(region.ErrInvalid, "--bucket is for the large files of a store in PostgreSQL; to keep everything in S3, name the bucket in --store")
	default:
		files, err = n.openFiles(ctx, where, exclusive)
	}
	if err == nil && n.config.Secrets == nil {
		err = identity.AdmitWithoutSecret(ctx, files)
	}
	return files, err
}

// openDatabase ends the node if the database goes back in time. Only a master that is to repair that may start afterwards.
func (n *Node) openDatabase(ctx context.Context, where string) (store.Store, error) {
	db, err := location.OpenDatabase(ctx, where, n.config.Bucket, n.config.Logger)
	if err != nil {
		return nil, err
	}
	stopWatching := context.AfterFunc(db.Stopped(), func() { n.end(context.Cause(db.Stopped())) })
	n.database = db
	n.cleanups = append(n.cleanups, func() error {
		stopWatching()
		return db.Close()
	})
	if n.config.Repair {
		return db, nil
	}
	return db, store.CheckRewound(ctx, db)
}

// ownDatabase is for a master that has been admitted to the store.
func (n *Node) ownDatabase(ctx context.Context) error {
	if n.database == nil {
		return nil
	}
	coordinator, err := identity.Coordinator(ctx, n.database)
	if err != nil {
		return err
	}
	return n.database.Own(ctx, coordinator)
}

// openFiles opens a bucket, or opens and locks a directory. If it has to make a directory that then stays empty, as a
// mistyped one does, it removes that again when the node stops.
func (n *Node) openFiles(ctx context.Context, where string, exclusive bool) (store.Store, error) {
	made := missingDirs(where)
	files, err := location.Open(ctx, where)
	disk, local := files.(store.Disk)
	if err != nil || !local {
		return files, err
	}
	unlock, err := store.Lock(disk, exclusive)
	if err != nil {
		return nil, err
	}
	n.cleanups = append(n.cleanups, func() error {
		unlock()
		removeUnused(disk, made)
		return nil
	})
	shared, err := wal.Open(ctx, disk)
	if err != nil {
		return nil, err
	}
	n.cleanups = append(n.cleanups, shared.Close)
	return shared, nil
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
