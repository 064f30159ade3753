// Package format keeps the file that says which cluster a store holds, and in what format:
//
//	cluster          {"format": N, "id": ID}
//	cluster.<N>      the same, written first by the upgrade to format N
//
// No file of a store can be replaced in one step. So an upgrade writes the copy, deletes the file and
// makes it again. The deletion is the point of no return: the first release refuses a store that has
// shards and no such file, and a later one finishes the upgrade from the copy.
package format

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Current is the newest format that this build reads, and the one that a new store has. It only goes up.
const Current = 2

// File is the name of the file.
const File = "cluster"

// A Cluster is what the file says. The zero value is a store that has none.
type Cluster struct {
	Format uint64 `json:"format"`
	ID     string `json:"id"`
}

func copyName() string { return fmt.Sprint(File, ".", Current) }

// Read returns a store's cluster, and finishes an upgrade that was cut short. It refuses a newer format.
func Read(ctx context.Context, s store.Store) (Cluster, error) {
	c, err := read(ctx, s, File)
	if errors.Is(err, fs.ErrNotExist) {
		if c, err = read(ctx, s, copyName()); errors.Is(err, fs.ErrNotExist) {
			return Cluster{}, nil
		} else if err == nil {
			err = unlessExists(c.write(ctx, s, File))
		}
	}
	return c, err
}

func read(ctx context.Context, s store.Store, name string) (c Cluster, err error) {
	data, err := s.Get(ctx, name)
	if err != nil {
		return c, err
	}
	err = json.Unmarshal(data, &c) // A newer format may have changed the other fields.
	if c.Format > Current {
		return c, region.Errorf(region.ErrInvalid, "store %s has format %d, which is newer than this rootmeta's format %d: upgrade rootmeta",
			region.Escape(s.String()), c.Format, Current)
	}
	if err != nil || c.Format == 0 || c.ID == "" || region.Escape(c.ID) != c.ID {
		return c, Damaged(s, name, "is damaged, or was not written by rootmeta")
	}
	return c, nil
}

// Damaged returns the error for one of the files by which a store is known.
func Damaged(s store.Store, name, how string) error {
	return region.Errorf(region.ErrDamaged, "store %s: the file %s %s: check the store's location, or restore the file", region.Escape(s.String()), name, how)
}

// Found gives an empty store a new cluster, or returns [fs.ErrExist] if another process was quicker.
func Found(ctx context.Context, s store.Store) error {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It cannot fail.
	return Cluster{Current, fmt.Sprintf("%x", id)}.write(ctx, s, File)
}

// Raise brings a store to the [Current] format. It may be repeated. No older node may be running.
func Raise(ctx context.Context, s store.Store) error {
	c, err := Read(ctx, s)
	if err != nil || c.Format == 0 {
		return err
	}
	if c.Format < Current {
		c.Format = Current
		if err := unlessExists(c.write(ctx, s, copyName())); err != nil {
			return err
		}
		if err := s.Delete(ctx, File); err != nil {
			return err
		}
	}
	return unlessExists(c.write(ctx, s, File)) // Whoever made it, it is durable after this.
}

func (c Cluster) write(ctx context.Context, s store.Store, name string) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return s.Create(ctx, name, append(data, '\n'))
}

func unlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Needed returns the error for something that a store of format 1 cannot have.
func Needed(what string) error {
	return region.Errorf(region.ErrInvalid, "%s needs format 2, and this cluster has format 1: once every node runs this release, run `rootmeta upgrade`", what)
}
