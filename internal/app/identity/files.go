package identity

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// format is the newest layout of a store that this build understands. It only goes up.
	format = 1

	clusterFile    = "cluster"
	coordinatorDir = "coordinator"
	shardsDir      = "shards"
)

func coordinatorFile(generation uint64) string {
	return coordinatorDir + "/" + strconv.FormatUint(generation, 10)
}

type clusterRecord struct {
	Format uint64 `json:"format"`
	ID     string `json:"id"`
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
	shards, err := s.List(ctx, shardsDir)
	if err != nil {
		return identity{}, err
	}
	generations, err := s.List(ctx, coordinatorDir)
	if err != nil {
		return identity{}, err
	}
	data, err := s.Get(ctx, clusterFile)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && len(shards) > 0:
		return identity{}, damaged(s, clusterFile, "is missing, though the store holds shards")
	case missing:
		return identity{}, nil
	case err != nil:
		return identity{}, err
	}
	var cluster clusterRecord
	err = json.Unmarshal(data, &cluster) // A newer format may have changed the other fields.
	if cluster.Format > format {
		return identity{}, region.Errorf(region.ErrInvalid, "store %s has format %d, which is newer than this rootmeta's format %d: upgrade rootmeta",
			region.Escape(s.String()), cluster.Format, format)
	}
	if err != nil || cluster.Format == 0 || cluster.ID == "" || region.Escape(cluster.ID) != cluster.ID {
		return identity{}, damaged(s, clusterFile, "is damaged, or was not written by rootmeta")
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
	if data, err = s.Get(ctx, name); err != nil {
		return identity{}, err
	}
	var coordinator coordinatorRecord
	if json.Unmarshal(data, &coordinator) != nil || coordinator.Address == "" {
		return identity{}, damaged(s, name, "is damaged")
	}
	stored.address = coordinator.Address
	return stored, nil
}

func damaged(s store.Store, name, how string) error {
	return region.Errorf(region.ErrDamaged, "store %s: the file %s %s: check the store's location, or restore the file", region.Escape(s.String()), name, how)
}

// found gives an empty store a new cluster id.
func found(ctx context.Context, s store.Store) error {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It cannot fail.
	return create(ctx, s, clusterFile, clusterRecord{format, fmt.Sprintf("%x", id)})
}

func record(ctx context.Context, s store.Store, generation uint64, address string) error {
	return create(ctx, s, coordinatorFile(generation), coordinatorRecord{address})
}

func create[R clusterRecord | coordinatorRecord](ctx context.Context, s store.Store, name string, record R) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err = s.Create(ctx, name, append(data, '\n')); errors.Is(err, fs.ErrExist) {
		return errChanged
	}
	return err
}
