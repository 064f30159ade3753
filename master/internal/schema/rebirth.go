package schema

// A caller may still hold a version of a row of a table that was dropped. So that it matches no row of
// a later table of that name, the store keeps an empty file for each name that has been dropped.

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/region"
)

func usedName(table string) string { return fmt.Sprintf("names/%x", sha256.Sum256([]byte(table))) }

func (t *Tables) noteDeath(ctx context.Context, p *reshape.Procedure) error {
	if err := t.store.Create(ctx, usedName(p.Table), nil); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// NoteRebirth is [Tables.NoteRecreated] if a table of that name has been dropped.
func (t *Tables) NoteRebirth(ctx context.Context, p *reshape.Procedure) error {
	if region.IsSystem(p.Table) {
		return nil
	}
	if _, err := t.store.Get(ctx, usedName(p.Table)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return t.NoteRecreated(ctx, p)
}

// NoteRecreated makes the versions of a procedure's table, which has no region yet, outrank those of any earlier life.
func (t *Tables) NoteRecreated(ctx context.Context, p *reshape.Procedure) error {
	return shard.NoteRecreated(ctx, t.store, p.Uid)
}
