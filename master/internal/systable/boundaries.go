package systable

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

const boundaryPrefix, boundariesAtOnce = "boundary/", 256

// The place to resume from begins with one of these.
const resumeInState, resumeInCatalog = "s", "c"

// Boundaries are those that the master has made by itself, and so may merge away. A split journals its own in
// the master's state. Those of users' tables then go to .CATALOG., so that the state stays small.
//
// A row there may outlast its boundary. So whoever makes one for a user must first [Boundaries.Forget] it.
type Boundaries struct {
	tables *Tables
	moving *semaphore.Weighted
	// none says that the catalog is known to have none.
	none atomic.Bool
}

// A Boundary is one of them.
type Boundary struct {
	Table, UID, Key string
	Made            time.Time
}

// NewBoundaries returns those of a term.
func NewBoundaries(tables *Tables) *Boundaries {
	return &Boundaries{tables: tables, moving: semaphore.NewWeighted(1)}
}

func (b Boundary) stateKey() string { return state.TableKey(b.UID) + b.Key }

// rowKey has a hash, as the boundary itself may be as long as a key can be.
func (b Boundary) rowKey() string {
	return fmt.Sprintf("%s%s%x", boundaryPrefix, state.TableKey(b.UID), sha256.Sum256([]byte(b.Key)))
}

// StartOf returns the boundary at a region's start.
func StartOf(r region.Route) Boundary { return Boundary{Table: r.Table, UID: r.UID, Key: r.Start} }

// Note returns the edit that makes a boundary one of them.
func (bs *Boundaries) Note(b Boundary) state.Edit {
	return bs.tables.state.AutoBoundaries.Put(b.stateKey(), &wire.SoftBoundary{Table: b.Table, Key: []byte(b.Key), Time: time.Now().UnixMilli()})
}

// Has reports whether a boundary is one of them. The state comes first, since they go from there to the catalog.
func (bs *Boundaries) Has(ctx context.Context, b Boundary) (bool, error) {
	if bs.tables.state.AutoBoundaries.Has(b.stateKey()) {
		return true, nil
	}
	return bs.inCatalog(ctx, b)
}

func (bs *Boundaries) inCatalog(ctx context.Context, b Boundary) (found bool, err error) {
	if !region.IsSystem(b.Table) && !bs.none.Load() {
		_, found, err = bs.tables.CatalogRow(ctx, b.rowKey())
	}
	return found, err
}

// Forget sees to it that a boundary is not one of them.
func (bs *Boundaries) Forget(ctx context.Context, b Boundary) error {
	st := bs.tables.state
	if st.AutoBoundaries.Has(b.stateKey()) {
		if err := bs.moving.Acquire(ctx, 1); err != nil {
			return err
		}
		defer bs.moving.Release(1)
		if err := st.Commit(st.AutoBoundaries.Delete(b.stateKey())); err != nil {
			return err
		}
	}
	if found, err := bs.inCatalog(ctx, b); !found {
		return err
	}
	return bs.tables.WriteRows(ctx, region.CatalogTable, DeleteRow(b.rowKey()))
}

// Offload moves those of the state to the catalog.
func (bs *Boundaries) Offload(ctx context.Context) {
	for bs.offloadSome(ctx) {
	}
}

func (bs *Boundaries) offloadSome(ctx context.Context) (more bool) {
	if bs.moving.Acquire(ctx, 1) != nil {
		return false
	}
	defer bs.moving.Release(1)
	st := bs.tables.state
	var rows []*wire.Mutation
	var moved []state.Edit
	for key, stored := range st.AutoBoundaries.All() {
		if b := storedBoundary(key, stored); !region.IsSystem(b.Table) {
			rows = append(rows, ReplaceRow(b.rowKey(), map[string]string{"table": b.Table, "key": b.Key, "time": strconv.FormatInt(stored.GetTime(), 10)}))
			if moved = append(moved, st.AutoBoundaries.Delete(key)); len(moved) == boundariesAtOnce {
				break
			}
		}
	}
	if len(rows) == 0 {
		return false
	}
	bs.none.Store(false)
	return bs.tables.WriteRows(ctx, region.CatalogTable, rows...) == nil && st.Commit(moved...) == nil
}

func storedBoundary(key string, stored *wire.SoftBoundary) Boundary {
	uid, _, _ := strings.Cut(key, "/")
	return Boundary{stored.GetTable(), uid, string(stored.GetKey()), time.UnixMilli(stored.GetTime())}
}

// Page returns some of them, of one table or with no uid of all, and where to resume; that is empty after the last.
func (bs *Boundaries) Page(ctx context.Context, uid, resume string, limit int) (page []Boundary, next string, err error) {
	prefix := ""
	if uid != "" {
		prefix = state.TableKey(uid)
	}
	from, pastState := strings.CutPrefix(resume, resumeInCatalog)
	if !pastState {
		for key, stored := range bs.tables.state.AutoBoundaries.Scan(prefix, strings.TrimPrefix(resume, resumeInState)) {
			if len(page) == limit {
				return page, resumeInState + key[len(prefix):], nil
			}
			page = append(page, storedBoundary(key, stored))
		}
		from = ""
	}
	if bs.none.Load() {
		return page, "", nil
	}
	whole := uid == "" && from == "" && bs.moving.TryAcquire(1)
	if whole {
		defer bs.moving.Release(1)
	}
	keys := region.Prefix(boundaryPrefix + prefix)
	keys.Start += from
	for row, err := range bs.tables.Scan(ctx, region.CatalogTable, keys, client.Limit(limit+1)) {
		if whole = false; err != nil || len(page) == limit {
			return page, resumeInCatalog + strings.TrimPrefix(row.Key, boundaryPrefix+prefix), err
		}
		uid, _, _ := strings.Cut(strings.TrimPrefix(row.Key, boundaryPrefix), "/")
		millis, _ := strconv.ParseInt(row.Columns["time"], 10, 64) // At worst it is merged early.
		page = append(page, Boundary{row.Columns["table"], uid, row.Columns["key"], time.UnixMilli(millis)})
	}
	if whole {
		bs.none.Store(true)
	}
	return page, "", nil
}

// Drop deletes those of a table.
func (bs *Boundaries) Drop(ctx context.Context, uid string) error {
	return bs.tables.deleteFromCatalog(ctx, boundaryPrefix+state.TableKey(uid))
}
