// Package salvage reads a table straight from the store, for a repair that cannot ask a server.
package salvage

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/route/tiling"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// TrialEpoch is for an image that is not kept. A salvaged shard is claimed just below it.
const TrialEpoch = 2

// Shards returns a table's shards, by hash.
func Shards(ctx context.Context, s store.Store, uid string) (map[string]shard.Description, error) {
	hashes, err := shard.List(ctx, s, uid)
	if err != nil {
		return nil, err
	}
	shards := make(map[string]shard.Description, len(hashes))
	for found, err := range shard.Describe(ctx, s, uid, hashes) {
		if err != nil {
			return nil, err
		}
		shards[found.Dir] = found
	}
	return shards, nil
}

// Rows visits what is good of a table's rows, and returns the regions that are damaged. Each key is read from
// the newest shard that has it, which is a retired one while a split is under way. So they are in no order.
func Rows(ctx context.Context, s store.Store, uid string, visit func(rows.Row)) (damaged []region.Region, err error) {
	shards, err := Shards(ctx, s, uid)
	if err != nil {
		return nil, err
	}
	var newer []region.Route
	for _, found := range slices.SortedFunc(maps.Values(shards), func(a, b shard.Description) int { return cmp.Compare(b.ID, a.ID) }) {
		if found.Table == "" {
			continue
		}
		for _, keys := range tiling.Gaps(newer, found.Range) {
			if sound, err := scan(ctx, s, found.Region, keys, visit); err != nil {
				return nil, err
			} else if !sound {
				damaged = append(damaged, found.Region)
			}
			newer = tiling.Add(newer, region.Route{Region: region.Region{Range: keys}})
		}
	}
	// A shard that was retired and swept meanwhile would have looked damaged, or empty.
	after, err := Shards(ctx, s, uid)
	if err == nil && !maps.Equal(shards, after) {
		err = region.Errorf(region.ErrUnavailable, "the table with uid %s changed its regions while it was read", uid)
	}
	return damaged, err
}

func scan(ctx context.Context, s store.Store, from region.Region, keys region.Range, visit func(rows.Row)) (sound bool, err error) {
	scratch := store.NewMemory()
	left, err := shard.Salvage(ctx, s, from, scratch)
	if err != nil {
		return false, err
	}
	image, err := rows.NewBuilder(ctx, scratch, from, TrialEpoch, nil)
	if err != nil {
		return false, err
	}
	defer image.Close()
	for _, span := range left.Later {
		for _, e := range span.Entries {
			if _, err := image.Replay(ctx, e); err != nil {
				return false, err
			}
		}
	}
	return len(left.Damage) == 0, image.Scan(keys, func(row rows.Row) bool {
		visit(row)
		return true
	})
}
