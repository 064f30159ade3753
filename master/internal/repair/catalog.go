package repair

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/tiling"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// tablesBelow returns the tables whose routes an index holds.
func (r *Repairer) tablesBelow(ctx context.Context, found *findings) (tables []catalog.Entry, err error) {
	for _, first := range root.Bootstrap() {
		if above, _ := root.Above(first.Table); above != found.of.Table {
			continue
		}
		tables = append(tables, catalog.Entry{Name: first.Table, UID: first.UID, State: catalog.Ready})
		if first.Table == region.CatalogTable {
			entries, err := r.storedCatalog(ctx, first.UID, found)
			if err != nil {
				return nil, err
			}
			tables = append(tables, entries...)
		}
	}
	return tables, nil
}

// storedCatalog reads the catalog's tables straight from the store, since its own routes may be among
// those that are lost. Each key is read from the newest shard that has it, which is a retired one
// while a split is under way.
func (r *Repairer) storedCatalog(ctx context.Context, uid string, found *findings) (entries []catalog.Entry, err error) {
	shards, err := r.describeShards(ctx, uid)
	if err != nil {
		return nil, err
	}
	var newer []region.Route
	for _, s := range slices.SortedFunc(maps.Values(shards), func(a, b storedShard) int { return cmp.Compare(b.ID, a.ID) }) {
		if s.Table == "" {
			continue
		}
		for _, keys := range tiling.Gaps(newer, s.Range) {
			salvaged, damaged, err := r.salvageEntries(ctx, s.Region, keys)
			if err != nil {
				return nil, err
			}
			if damaged {
				found.add(findingLost, "the routes of any table that is missing from %s, which is damaged too; repair it next", s.Name())
			}
			entries = append(entries, salvaged...)
			newer = tiling.Add(newer, region.Route{Region: region.Region{Range: keys}})
		}
	}
	// A shard that was retired and swept meanwhile would have looked damaged.
	after, err := r.describeShards(ctx, uid)
	if err == nil && !maps.Equal(shards, after) {
		err = region.Errorf(region.ErrUnavailable, "%s changed its regions while it was read", region.CatalogTable)
	}
	return entries, err
}

func (r *Repairer) salvageEntries(ctx context.Context, from region.Region, keys region.Range) (entries []catalog.Entry, damaged bool, err error) {
	scratch := store.NewMemory()
	left, err := shard.Salvage(ctx, r.store, from, scratch)
	if err != nil {
		return nil, false, err
	}
	image, err := rows.NewBuilder(ctx, scratch, from, trialEpoch, nil)
	if err != nil {
		return nil, false, err
	}
	defer image.Close()
	damaged = len(left.Damage) > 0
	err = image.Scan(catalog.Entries("").Intersect(keys), func(row rows.Row) bool {
		if e, err := catalog.Decode(row.Key, maps.Collect(row.Columns)); err != nil {
			damaged = true
		} else if !e.IsView() {
			entries = append(entries, e)
		}
		return true
	})
	return entries, damaged, err
}

const describedAtOnce = 16

type storedShard struct {
	region.Region
	retired bool
}

// describeShards returns a table's shards, by hash.
func (r *Repairer) describeShards(ctx context.Context, uid string) (map[string]storedShard, error) {
	hashes, err := shard.List(ctx, r.store, uid)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	shards := make(map[string]storedShard, len(hashes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(describedAtOnce)
	for _, hash := range hashes {
		group.Go(func() error {
			found, retired, err := shard.Describe(ctx, r.store, uid, hash)
			mu.Lock()
			defer mu.Unlock()
			shards[hash] = storedShard{found, retired}
			return err
		})
	}
	return shards, group.Wait()
}
