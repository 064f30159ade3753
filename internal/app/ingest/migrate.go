package ingest

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A staged batch ends at whichever of these it reaches first.
const (
	stagedBatchBytes   = 1 << 20
	stagedBatchEntries = 20_000
)

// A FileState says how a file compares with the one that a table was migrated from.
type FileState string

// The states of a file.
const (
	FileSame    FileState = "same"
	FileChanged FileState = "changed"
	FileMissing FileState = "missing"
)

// A Migration is what came of [Migrate].
type Migration struct {
	// Table is the table as it is afterwards.
	Table client.TableInfo
	// Changed is false if the table had been migrated already.
	Changed bool
	File    FileState
	// Entries, Member and LeftOut are as in [legacyFile], if Changed.
	Entries int
	Member  string
	LeftOut []string
}

// Migrate writes the entries of a JSON metadata file over a table's rows, and sets its data version
// to 1: all of that or none, whatever dies meanwhile. It creates the table if need be. Once a table
// has been migrated it changes nothing, whatever has become of the file.
//
// It reports entries to progress, which may be nil: first as they are sent, then as they are written.
func Migrate(ctx context.Context, c *client.Client, table, path, member string, progress func(client.Progress)) (Migration, error) {
	if region.IsSystem(table) {
		return Migration{}, invalid("%s is a system table: it can be read, never written", table)
	}
	switch info, err := c.Admin().Describe(ctx, table); {
	case errors.Is(err, region.ErrNoTable):
	case err != nil:
		return Migration{}, err
	case info.View != nil:
		return Migration{}, invalid("%s is a view of %s; only a table can be migrated", table, info.View.Base)
	case info.DataVersion > 0:
		state, err := compareFile(path, info.MigratedHash)
		return Migration{Table: info, File: state}, err
	}
	legacy, err := readLegacy(path, member)
	if err != nil {
		return Migration{}, err
	}
	request := &wire.MigrateRequest{RequestId: rand.Text(), Table: table, Staging: rand.Text(), Hash: legacy.Hash}
	if request.Batches, err = stageEntries(ctx, c.Session(), request, legacy.Entries, progress); err != nil {
		return Migration{}, err
	}
	job, err := c.Session().RunJob(ctx, "migrate "+table, session.Bind(wire.NewBulkClient, wire.BulkClient.Migrate, request), func(job *wire.Job) {
		if progress != nil {
			progress(client.Progress{Done: job.GetProgress(), Total: job.GetTotal(), Waiting: job.GetWaiting()})
		}
	})
	if err != nil {
		return Migration{}, err
	}
	m := Migration{File: FileSame}
	if job.GetChanged() {
		m.Changed, m.Entries, m.Member, m.LeftOut = true, len(legacy.Entries), legacy.Member, legacy.LeftOut
	}
	if m.Table, err = c.Admin().Describe(ctx, table); m.Table.MigratedHash != legacy.Hash { // Another command came first.
		m.File = FileChanged
	}
	return m, err
}

// stageEntries sends the entries to the master, and returns in how many batches: at least one.
func stageEntries(ctx context.Context, s *session.Session, of *wire.MigrateRequest, entries []Entry, progress func(client.Progress)) (batches uint32, err error) {
	for sent := 0; sent < len(entries) || batches == 0; batches++ {
		batch := &wire.RowBatch{}
		for bytes := 0; sent < len(entries) && bytes < stagedBatchBytes && len(batch.Rows) < stagedBatchEntries; sent++ {
			e := entries[sent]
			batch.Rows = append(batch.Rows, &wire.Row{Key: []byte(e.Key), Columns: []*wire.Column{{Name: EntryColumn, Value: []byte(e.JSON)}}})
			bytes += len(e.Key) + len(e.JSON)
		}
		request := &wire.StageEntriesRequest{Table: of.GetTable(), Staging: of.GetStaging(), Index: batches, Batch: batch}
		_, err := s.RunJob(ctx, "send the entries for "+of.GetTable(), session.Bind(wire.NewBulkClient, wire.BulkClient.StageEntries, request), nil)
		if errors.Is(err, region.ErrUnknownOutcome) { // Staged or not, nothing comes of it.
			return 0, region.Errorf(region.ErrUnavailable, "nothing was migrated: %v", err)
		} else if err != nil {
			return 0, err
		}
		if progress != nil {
			progress(client.Progress{Done: uint64(sent), Total: uint64(len(entries))})
		}
	}
	return batches, nil
}

func compareFile(path, hash string) (FileState, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return FileMissing, nil
	} else if err != nil {
		return "", CannotRead(region.Escape(path), err)
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, io.LimitReader(file, maxLegacyBytes+1)); err != nil {
		return "", CannotRead(region.Escape(path), err)
	}
	if hex.EncodeToString(digest.Sum(nil)) != hash {
		return FileChanged, nil
	}
	return FileSame, nil
}
