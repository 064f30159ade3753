// Package rowstore answers the Rows service from the regions of a host, and gives the index and the objects their rows.
//
// It promises that operations on a row are linearizable, that each (request id, row) takes effect
// once, and that a row's version never repeats, across restarts, moves, splits and merges.
package rowstore

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/member"
)

// A Store is a host, with the snapshots that scans and savepoints hold of its regions.
type Store struct {
	*host.Host
	holds holds
	cuts  cuts
}

// Open returns a store with no regions.
func Open(config host.Config) (*Store, error) {
	h, err := host.New(config)
	return &Store{Host: h}, err
}

// Open takes up a region, and keeps it out of any cut that has begun.
func (s *Store) Open(ctx context.Context, a member.Assignment) error {
	s.cuts.exclude(a.Route)
	return s.Host.Open(ctx, a)
}

// Close lets go of a region, and ends its scans' snapshots.
func (s *Store) Close(ctx context.Context, r member.Release) error {
	defer s.holds.dropAll(r.Route)
	return s.Host.Close(ctx, r)
}
