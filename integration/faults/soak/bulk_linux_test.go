package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	copyTable, migratedTable = "copy", "migrated"
	legacyEntries            = 200
	presetKey                = "preset"
)

// bulk is what the last restore and the last migration must have left. Each table lives through
// some faults, is checked again, and is dropped to make way for the next.
type bulk struct {
	dir      string
	copied   rows // nil if there is no copy
	migrated int  // the number of the migration, or 0 if there is none
}

func (w *workload) saveAndRestore() error {
	dir, acknowledged := filepath.Join(w.bulk.dir, "savepoint"), w.ledger.acknowledged.Load()
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := w.save(dir); err != nil {
		return w.attempt(&w.savepoints, fmt.Errorf("saving: %w", err))
	}
	s, saved, err := w.readSavepoint(dir)
	if err == nil {
		err = saved.holdLedger("a savepoint", acknowledged)
	}
	if err == nil {
		w.savepoints.Add(1)
		err = errors.Join(w.verifyCopy(), w.drop(copyTable))
	}
	if err != nil {
		return err
	}
	plan, err := savepoint.Prepare(w.ctx, w.client, s, savepoint.Options{Choices: []savepoint.Choice{{Name: table, As: copyTable}}, Regions: 3}, nil)
	if err == nil {
		err = plan.Restore(w.ctx, nil)
	}
	if w.bulk.copied = saved; err != nil {
		w.bulk.copied, err = nil, fmt.Errorf("restoring: %w", err)
	}
	return errors.Join(w.attempt(&w.restores, err), w.verifyCopy())
}

func (w *workload) save(dir string) error {
	contents, err := savepoint.Select(w.ctx, w.client, []string{table})
	if err != nil {
		return err
	}
	to, err := store.OpenDirectory(dir)
	if err == nil {
		_, err = savepoint.Create(w.ctx, w.client, contents, to, nil)
	}
	return err
}

func (w *workload) readSavepoint(dir string) (*savepoint.Savepoint, rows, error) {
	s, err := savepoint.Open(w.ctx, dir)
	if err != nil {
		return nil, nil, err
	}
	saved := rows{}
	return s, saved, errors.Join(s.Verify(w.ctx, nil), s.Scan(w.ctx, &s.Tables[0], region.Range{}, func(batch []*wire.Row) error {
		for _, r := range batch {
			row := client.Row{Key: string(r.GetKey()), Version: r.GetVersion(), Columns: map[string]string{}}
			for _, column := range r.GetColumns() {
				row.Columns[column.GetName()] = string(column.GetValue())
			}
			saved[row.Key] = row
		}
		return nil
	}))
}

// verifyCopy expects the rows of the savepoint with their versions; or, if its restore was refused, no table.
func (w *workload) verifyCopy() error {
	found, err := w.read(copyTable)
	switch {
	case w.bulk.copied == nil && errors.Is(err, region.ErrNoTable):
		return nil
	case err != nil:
		return err
	case w.bulk.copied == nil:
		return violated("a restore that failed has left a table of %d rows", len(found))
	case !maps.EqualFunc(found, w.bulk.copied, func(a, b client.Row) bool { return a.Version == b.Version && maps.Equal(a.Columns, b.Columns) }):
		return violated("the %d rows of a restored table are not the %d of its savepoint", len(found), len(w.bulk.copied))
	}
	return nil
}

func (w *workload) drop(name string) error {
	err := w.insist("dropping "+name, func() error { return w.client.Admin().DropTable(w.ctx, name) })
	if errors.Is(err, region.ErrNoTable) {
		return nil
	}
	return err
}

// insist repeats what is refused, up to a bound that no fault outlasts.
func (w *workload) insist(what string, f func() error) (err error) {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(changePause) {
		if err = f(); err == nil {
			return nil
		}
		if err = fmt.Errorf("%s: %w", what, err); !refused(err) {
			break
		}
		w.refuse(err)
	}
	return err
}

func legacy(migration int) map[string]int {
	entries := map[string]int{}
	for i := range legacyEntries {
		entries[strconv.Itoa(i)] = migration*legacyEntries + i
	}
	return entries
}

// migrate migrates a file into a table of three regions that has a row already.
func (w *workload) migrate() error {
	if err := errors.Join(w.verifyMigrated(), w.drop(migratedTable)); err != nil {
		return err
	}
	w.bulk.migrated++
	path := filepath.Join(w.bulk.dir, "legacy.json")
	file, err := json.Marshal(legacy(w.bulk.migrated))
	if err == nil {
		err = os.WriteFile(path, file, 0o600)
	}
	for _, step := range []func() error{
		func() error {
			return w.client.Admin().CreateTable(w.ctx, migratedTable, client.TableSpec{SplitKeys: []string{"2", "6"}})
		},
		func() error {
			_, err := w.client.Table(migratedTable).Put(w.ctx, presetKey, map[string]string{ingest.EntryColumn: presetKey})
			return err
		},
		func() error {
			_, err := ingest.Migrate(w.ctx, w.client, migratedTable, path, ingest.WholeObject, nil)
			return err
		},
	} {
		if err == nil {
			err = w.insist("migrating", step)
		}
	}
	if err != nil {
		return err
	}
	w.migrations.Add(1)
	return w.verifyMigrated()
}

func (w *workload) verifyMigrated() error {
	if w.bulk.migrated == 0 {
		return nil
	}
	info, err := w.client.Admin().Describe(w.ctx, migratedTable)
	if err != nil {
		return err
	}
	found, err := w.read(migratedTable)
	if err != nil {
		return err
	}
	want := map[string]string{presetKey: presetKey}
	for key, value := range legacy(w.bulk.migrated) {
		want[key] = strconv.Itoa(value)
	}
	if info.DataVersion != 1 || !maps.EqualFunc(found, want, func(row client.Row, value string) bool { return row.Columns[ingest.EntryColumn] == value }) {
		return violated("migration %d has left data version %d and the rows %v", w.bulk.migrated, info.DataVersion, found)
	}
	return nil
}
