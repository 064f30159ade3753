package systable

import (
	"context"
	"strconv"
	"strings"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

const retiredPrefix = "retired/"

// An Archive lists, in .CATALOG., retired shards whose chunks may be in use for years.
// Its keys are those of [state.RegionKey].
type Archive struct{ tables *Tables }

// Archive returns the one of these tables.
func (t *Tables) Archive() Archive { return Archive{t} }

// Add lists shards.
func (a Archive) Add(ctx context.Context, shards []region.Route) error {
	var rows []*wire.Mutation
	for _, r := range shards {
		rows = append(rows, ReplaceRow(retiredPrefix+state.RegionKey(r), map[string]string{"table": r.Table, "start": r.Start, "end": r.End, "id": strconv.FormatUint(r.ID, 10)}))
	}
	return a.tables.WriteRows(ctx, region.CatalogTable, rows...)
}

// Remove crosses shards off.
func (a Archive) Remove(ctx context.Context, keys []string) error {
	var rows []*wire.Mutation
	for _, key := range keys {
		rows = append(rows, DeleteRow(retiredPrefix+key))
	}
	return a.tables.WriteRows(ctx, region.CatalogTable, rows...)
}

// Drop crosses off those of a table.
func (a Archive) Drop(ctx context.Context, uid string) error {
	return a.tables.deleteFromCatalog(ctx, retiredPrefix+state.TableKey(uid))
}

// Get returns a shard, if it is listed.
func (a Archive) Get(ctx context.Context, key string) (r region.Route, found bool, err error) {
	columns, found, err := a.tables.CatalogRow(ctx, retiredPrefix+key)
	r, sound := archived(key, columns)
	return r, found && sound, err
}

// Page returns shards from a key on, and the key to go on from. That is empty after the last.
func (a Archive) Page(ctx context.Context, from string, limit int) (page []region.Route, next string, err error) {
	keys, seen := region.Prefix(retiredPrefix), 0
	keys.Start += from
	for row, err := range a.tables.Scan(ctx, region.CatalogTable, keys, client.Limit(limit+1)) {
		key := strings.TrimPrefix(row.Key, retiredPrefix)
		if err != nil {
			return nil, from, err
		} else if seen++; seen > limit {
			return page, key, nil
		} else if r, sound := archived(key, row.Columns); sound {
			page = append(page, r)
		}
	}
	return page, "", nil
}

// archived believes a row only if it has the hash that its key has.
func archived(key string, columns map[string]string) (r region.Route, sound bool) {
	r.Table, r.Start, r.End = columns["table"], columns["start"], columns["end"]
	r.UID, _, _ = strings.Cut(key, "/")
	r.ID, _ = strconv.ParseUint(columns["id"], 10, 64) // A wrong one changes the hash.
	return r, state.RegionKey(r) == key
}
