package identity

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strconv"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/region"
)

const coordinatorDir = "coordinator"

// ShardsDir is in every store that has been served.
const ShardsDir = "shards"

func coordinatorFile(generation uint64) string {
	return coordinatorDir + "/" + strconv.FormatUint(generation, 10)
}

type coordinatorRecord struct {
	Address string `json:"address"`
}

// An identity is what a store says of itself. The zero value is an empty store's.
type identity struct {
	id         string
	generation uint64 // 0 if no coordinator is recorded
	address    string
}

func read(ctx context.Context, s store.Store) (identity, error) {
	shards, err := s.List(ctx, ShardsDir)
	if err != nil {
		return identity{}, err
	}
	generations, err := s.List(ctx, coordinatorDir)
	if err != nil {
		return identity{}, err
	}
	cluster, err := format.Read(ctx, s)
	if err == nil && cluster.ID == "" && len(shards) > 0 {
		err = format.Damaged(s, format.File, "is missing, though the store holds shards")
	}
	if err != nil || cluster.ID == "" {
		return identity{}, err
	}
	stored := identity{id: cluster.ID}
	for _, name := range generations {
		if n, err := strconv.ParseUint(name, 10, 64); err == nil {
			stored.generation = max(stored.generation, n)
		}
	}
	if stored.generation == 0 {
		return stored, nil
	}
	name := coordinatorFile(stored.generation)
	data, err := s.Get(ctx, name)
	if err != nil {
		return identity{}, err
	}
	var coordinator coordinatorRecord
	if json.Unmarshal(data, &coordinator) != nil || coordinator.Address == "" {
		return identity{}, format.Damaged(s, name, "is damaged")
	}
	stored.address = coordinator.Address
	return stored, nil
}

// StandaloneDir is where a standalone cluster has its store, within its directory.
const StandaloneDir = "store"

// found gives an empty store a new cluster id. It refuses a standalone cluster's directory: whoever names
// that means the store inside it, and would take a new cluster for the loss of every table.
func found(ctx context.Context, s store.Store) error {
	switch _, err := s.Get(ctx, StandaloneDir+"/"+format.File); {
	case err == nil:
		return region.Errorf(region.ErrInvalid, "%s is not a store, but has one inside it: give --store %[1]s/%s", region.Escape(s.String()), StandaloneDir)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	return changedIfExists(format.Found(ctx, s))
}

func record(ctx context.Context, s store.Store, generation uint64, address string) error {
	data, err := json.Marshal(coordinatorRecord{address})
	if err != nil {
		return err
	}
	return changedIfExists(s.Create(ctx, coordinatorFile(generation), append(data, '\n')))
}

func changedIfExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return errChanged
	}
	return err
}
