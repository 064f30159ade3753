// Package format keeps the file that says which cluster a store holds, and in what format:
//
//	cluster          {"format": N, "id": ID}
//	cluster.<N>      the same, written first by the migration to format N
//
// No file of a store can be replaced in one step. So a migration writes the copy, deletes the file and
// makes it again. Whoever finds the file missing makes it from the newest copy.
package format

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// Current is the one format that this build writes. It reads every earlier one.
const Current = 3

// File is the name of the file.
const File = "cluster"

// A Cluster is what the file says. The zero value is a store that has none.
type Cluster struct {
	Format uint64 `json:"format"`
	ID     string `json:"id"`
}

func copyName(format uint64) string { return fmt.Sprint(File, ".", format) }

// Older reports whether the store has to be migrated before anything else is written to it.
func (c Cluster) Older() bool { return 0 < c.Format && c.Format < Current }

// Read returns a store's cluster, and makes the file again if a migration was cut short. It refuses a newer format.
func Read(ctx context.Context, s store.Store) (Cluster, error) {
	c, err := read(ctx, s, File)
	for format := uint64(Current); format > 1 && errors.Is(err, fs.ErrNotExist); format-- {
		c, err = read(ctx, s, copyName(format))
		if err == nil {
			return c, store.UnlessExists(c.write(ctx, s, File))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Cluster{}, nil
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

// Raise makes the file say that the store has the [Current] format, so that no older node starts on it.
// It is safe to repeat after a crash.
//
// An older node that starts while the file is missing makes it again from its own copy. Those copies are
// therefore deleted first. The node may have read one already, so the file is also read back.
func Raise(ctx context.Context, s store.Store) error {
	const maxTries = 8
	for range maxTries {
		c, err := Read(ctx, s)
		if err != nil || c.Format == 0 {
			return err
		}
		if !c.Older() {
			return store.UnlessExists(c.write(ctx, s, File)) // Whoever made it, it is durable after this.
		}
		if err := replace(ctx, s, Cluster{Current, c.ID}); err != nil {
			return err
		}
	}
	return region.Errorf(region.ErrUnavailable, "store %s: an older rootmeta keeps putting its own format back; stop it", region.Escape(s.String()))
}

func replace(ctx context.Context, s store.Store, c Cluster) error {
	if err := store.UnlessExists(c.write(ctx, s, copyName(Current))); err != nil {
		return err
	}
	for older := uint64(2); older < Current; older++ {
		if err := s.Delete(ctx, copyName(older)); err != nil {
			return err
		}
	}
	if err := s.Delete(ctx, File); err != nil {
		return err
	}
	return store.UnlessExists(c.write(ctx, s, File))
}

func (c Cluster) write(ctx context.Context, s store.Store, name string) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return s.Create(ctx, name, append(data, '\n'))
}

// Await returns once a master has raised an older store. It also waits while the store cannot be read.
func Await(ctx context.Context, s store.Store, log *slog.Logger) error {
	backoff := wait.Backoff{First: 10 * time.Millisecond, Longest: 250 * time.Millisecond}
	for said := false; ; {
		c, err := Read(ctx, s)
		if err == nil && !c.Older() || errors.Is(err, region.ErrInvalid) || errors.Is(err, region.ErrDamaged) {
			return err
		}
		if c.Older() && !said {
			log.Info("waiting for a master of this release to migrate the store", "format", c.Format)
			said = true
		}
		if ended := backoff.Sleep(ctx); ended != nil {
			return errors.Join(err, ended)
		}
	}
}
