package savepoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	regionsAtOnce = 8
	// maxRereads bounds how often in a row one region may move, split or merge while it is being read.
	maxRereads   = 32
	tidyPatience = 10 * time.Second

	createdMeanwhile = "it was created meanwhile"
	droppedMeanwhile = "it was dropped meanwhile"
)

// Create writes a savepoint into an empty store, while the cluster goes on. It needs no master.
// It reports rows to progress, which may be nil. If it fails, it removes what it wrote.
func Create(ctx context.Context, c *client.Client, contents Contents, to store.Store, progress func(client.Progress)) (*Metadata, error) {
	if names, err := to.List(ctx, ""); err != nil {
		return nil, err
	} else if len(names) > 0 {
		return nil, region.Errorf(region.ErrExists, "%s is not empty: it holds %s; a savepoint needs a place of its own", region.Escape(to.String()), region.Escape(names[0]))
	}
	for cuts := 1; ; cuts++ {
		w := &writer{client: c, to: to, meter: meter{report: progress}, written: map[string]bool{}, skipDamaged: contents.SkipDamaged, salvage: contents.Salvage}
		w.metadata = Metadata{
			ID: strings.ToLower(rand.Text()), Time: time.Now().UTC().Truncate(time.Millisecond),
			Databases: contents.databases, Consistent: contents.Consistent, EveryTable: contents.everyTable,
		}
		err := w.write(ctx, contents)
		if err == nil {
			return &w.metadata, nil
		}
		// The first error is the one to tell.
		if w.undo(ctx) != nil || !contents.Consistent || !errors.Is(err, region.ErrConflict) || cuts == maxCuts || wait.Sleep(ctx, time.Duration(cuts)*time.Second/2) != nil {
			return nil, err
		}
		if contents, err = contents.again(ctx, c); err != nil {
			return nil, err
		}
	}
}

type writer struct {
	client                           *client.Client
	to                               store.Store
	meter                            meter
	masterless, skipDamaged, salvage bool
	cut                              uint64 // or 0
	pins                             []*wire.Pin

	mu       sync.Mutex
	metadata Metadata
	written  map[string]bool // the chunks that may exist
	serial   int
	encoded  []byte // the metadata, once its file may exist
}

func (w *writer) write(ctx context.Context, contents Contents) (err error) {
	if contents.Consistent {
		k, err := beginCut(ctx, w.client, contents.entries)
		defer k.end(ctx)
		if w.cut = k.id; err != nil {
			return err
		}
		if err := w.omitLatecomers(ctx, contents); err != nil {
			return err
		}
	}
	if err := w.saveUsers(ctx, contents.Users); err != nil {
		return fmt.Errorf("saving the users: %w", err)
	}
	if err := w.askMaster(ctx); err != nil {
		return err
	}
	for _, info := range contents.entries {
		if v := info.View; v != nil {
			w.metadata.Views = append(w.metadata.Views, View{info.Name, info.UID, v.Base, v.BaseUID, Key(v.Keys.Start), Key(v.Keys.End)})
			if v.Inactive == "" && !slices.ContainsFunc(contents.entries, func(e client.TableInfo) bool { return e.UID == v.TableUID }) {
				w.metadata.Omitted = append(w.metadata.Omitted, Omission{info.Name, "its rows are saved only with its table, which takes read on all of that"})
			}
			continue
		}
		switch t, err := w.saveTable(ctx, info); {
		case err == nil:
			w.metadata.Tables = append(w.metadata.Tables, *t)
		case errors.Is(err, region.ErrNoTable), errors.Is(err, region.ErrDamaged) && w.skipDamaged:
			if err := w.omit(ctx, info, err); err != nil {
				return err
			}
		default:
			return fmt.Errorf("saving %s: %w", info.Name, err)
		}
	}
	data, err := w.metadata.encode()
	if err != nil {
		return err
	}
	w.encoded = data
	return w.to.Create(ctx, metadataName, data)
}

// omitLatecomers names the tables that were made after the others had been listed, and so are not in the cut.
func (w *writer) omitLatecomers(ctx context.Context, contents Contents) error {
	if len(contents.names) > 0 {
		return nil
	}
	listed := map[string]bool{}
	for _, info := range contents.entries {
		listed[info.UID] = true
	}
	for info, err := range w.client.Admin().Tables(ctx, client.ListOptions{}) {
		if err != nil {
			return err
		}
		if !listed[info.UID] {
			w.metadata.Omitted = append(w.metadata.Omitted, Omission{info.Name, createdMeanwhile})
		}
	}
	return nil
}

// omit leaves out a table, of which some chunks may have been written.
func (w *writer) omit(ctx context.Context, info client.TableInfo, cause error) error {
	reason, dir := cause.Error(), (&Table{UID: info.UID}).Dir()
	if errors.Is(cause, region.ErrNoTable) {
		reason = droppedMeanwhile
	} else {
		w.metadata.EveryTable = false
	}
	w.metadata.Omitted = append(w.metadata.Omitted, Omission{info.Name, reason})
	return w.to.Delete(ctx, slices.DeleteFunc(slices.Collect(maps.Keys(w.written)), func(name string) bool { return path.Dir(name) != dir })...)
}

// holeAt returns how the reason begins for which a region was left out. Nothing else in a savepoint says which that was.
func holeAt(keys region.Range) string {
	return fmt.Sprintf(`its rows from "%s" to "%s": `, region.Escape(keys.Start), region.Escape(keys.End))
}

func (w *writer) omitRegion(t *Table, keys region.Range, cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	reason := holeAt(keys) + cause.Error()
	t.Partial, w.metadata.EveryTable, w.metadata.Omitted = true, false, append(w.metadata.Omitted, Omission{t.Name, reason})
}

// undo removes the metadata before the chunks, so that what it leaves never looks finished and is not.
// A write that failed may have taken effect, or have lost the name to another savepoint.
func (w *writer) undo(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyPatience)
	defer cancel()
	if w.encoded != nil {
		stored, err := w.to.Get(ctx, metadataName)
		if bytes.Equal(stored, w.encoded) {
			err = w.to.Delete(ctx, metadataName)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return w.to.Delete(ctx, slices.Collect(maps.Keys(w.written))...)
}

// saveTable never mixes regions from before a migration with regions from after it. A migration
// sets the data version before its rows can be read, and happens once; so then the table is read again.
func (w *writer) saveTable(ctx context.Context, info client.TableInfo) (*Table, error) {
	t := &Table{Name: info.Name, UID: info.UID, Group: info.Group, DataVersion: info.DataVersion, MigratedAt: info.MigratedAt.UTC(), MigratedHash: info.MigratedHash}
	if err := w.saveRegions(ctx, t, info.Kind != "own"); err != nil {
		return nil, err
	}
	if err := w.saveTuning(ctx, t); err != nil {
		return nil, err
	}
	switch now, err := w.client.Admin().Describe(ctx, t.Name); {
	case err != nil:
		return nil, err
	case now.UID != t.UID:
		return nil, errReplaced()
	case now.DataVersion > t.DataVersion && w.cut != 0:
		return nil, region.Errorf(region.ErrConflict, "it was migrated meanwhile")
	case now.DataVersion > t.DataVersion:
		if err := w.to.Delete(ctx, t.Paths(t.Regions...)...); err != nil {
			return nil, err
		}
		return w.saveTable(ctx, now)
	}
	return t, nil
}

func errReplaced() error {
	return region.Errorf(region.ErrNoTable, "it was dropped while it was being read; another table has its name now")
}

func (w *writer) saveRegions(ctx context.Context, t *Table, hasRows bool) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(regionsAtOnce)
	for route, err := range w.client.Table(t.Name).Routes(ctx, region.Range{}) {
		if err != nil {
			group.Go(func() error { return err })
			break
		}
		if !hasRows {
			w.add(t, Region{Start: Key(route.Start)}, route.Epoch)
			continue
		}
		group.Go(func() error { return w.saveRange(ctx, t, route.Range) })
	}
	err := group.Wait()
	slices.SortFunc(t.Regions, func(a, b Region) int { return strings.Compare(string(a.Start), string(b.Start)) })
	return err
}

func (w *writer) add(t *Table, r Region, epoch uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t.Regions, w.metadata.Epoch = append(t.Regions, r), max(w.metadata.Epoch, epoch)
}

// saveRange saves what was one region when it was listed. If it has split since, it is saved as several.
func (w *writer) saveRange(ctx context.Context, t *Table, keys region.Range) error {
	for rereads := 0; ; {
		saved, route, err := w.saveRegion(ctx, t, keys)
		if errors.Is(err, region.ErrConflict) && rereads < maxRereads && w.cut == 0 {
			rereads, err = rereads+1, w.to.Delete(ctx, t.Paths(saved)...)
			if err == nil {
				continue
			}
		}
		if errors.Is(err, region.ErrDamaged) && w.salvage && route.Epoch != 0 {
			w.omitRegion(t, keys.Intersect(route.Range), err)
		} else if err != nil {
			return err
		}
		if w.add(t, saved, route.Epoch); route.End == "" || !keys.Contains(route.End) {
			return nil
		}
		keys.Start, rereads = route.End, 0
	}
}

// saveRegion saves those of the keys that share a region with the first, from one snapshot, a page
// to a chunk. If the snapshot is lost it returns [region.ErrConflict], and the chunks so far.
func (w *writer) saveRegion(ctx context.Context, t *Table, keys region.Range) (saved Region, read region.Route, err error) {
	saved.Start = Key(keys.Start)
	var cursor []byte
	for snapshot := uint64(0); ; {
		var page *wire.ScanResponse
		err := w.client.Session().Table(t.Name).CallRows(ctx, "reach the rows of ", string(saved.Start), func(ctx context.Context, route region.Route, rows wire.RowsClient) (err error) {
			if snapshot != 0 && route.Epoch != read.Epoch {
				return region.Errorf(region.ErrConflict, "%s keeps changing while it is read", read.Name())
			}
			if read = route; read.UID != t.UID {
				return errReplaced()
			}
			page, err = rows.Scan(ctx, &wire.ScanRequest{Target: rpc.Target(route, route.Start), Range: rpc.WireRange(keys),
				Hold: true, Snapshot: snapshot, Show: wire.ScanRequest_SHOW_STORED, Cursor: cursor, Cut: w.cut})
			return err
		})
		if err == nil && len(page.GetRows()) > 0 {
			err = w.writeChunk(ctx, t, &saved, page.GetRows())
		}
		if err != nil || len(page.GetResume()) == 0 {
			return saved, read, err
		}
		keys.Start, cursor, snapshot = string(page.GetResume()), page.GetCursor(), page.GetSnapshot()
	}
}

func (w *writer) writeChunk(ctx context.Context, t *Table, r *Region, rows []*wire.Row) error {
	const idLetters = 8 // keep apart two savepoints that race for one place
	data, err := proto.Marshal(&wire.RowBatch{Rows: rows})
	if err != nil {
		return err
	}
	c := Chunk{Rows: uint32(len(rows)), Bytes: uint32(len(data)), SHA256: hashOf(data)}
	w.mu.Lock()
	w.serial++
	c.Name = fmt.Sprintf("%s-%06d", w.metadata.ID[:idLetters], w.serial)
	w.written[t.Path(c)] = true
	w.mu.Unlock()
	if err := w.to.Create(ctx, t.Path(c), data); err != nil {
		return err
	}
	r.Chunks = append(r.Chunks, c)
	w.meter.add(len(rows))
	return nil
}
