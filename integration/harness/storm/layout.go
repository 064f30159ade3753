package storm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// Keys returns n keys, among them the kinds that sort wrongly in a region's name.
func Keys(n int) []string {
	keys := []string{"\x00", "a,b", "a+", "\xff\xff"}
	for i := len(keys); i < n; i++ {
		keys = append(keys, fmt.Sprintf("k%03d", i))
	}
	return keys[:n]
}

// ErrAlreadyDone says that a boundary came or went behind a shaper's back.
var ErrAlreadyDone = errors.New("found its work done")

// A Shaper splits, merges and moves the regions of a table and of the index above it, and knows
// which boundaries must result. It is for one goroutine, and expects to be the only one that makes boundaries at its keys.
type Shaper struct {
	Client *client.Client
	Table  string
	Group  string // the table's
	Keys   []string
	Random *rand.Rand

	made map[boundary]bool
}

type boundary struct{ table, key string }

// Step makes one random change.
func (s *Shaper) Step(ctx context.Context) error {
	admin, at := s.Client.Admin(), boundary{s.Table, s.Keys[s.Random.IntN(len(s.Keys))]}
	if s.Random.IntN(3) == 0 {
		at = boundary{region.MetaTable, meta.Boundary(s.Table, at.key)}
	}
	if s.Random.IntN(3) == 0 {
		if s.Random.IntN(5) == 0 {
			at = boundary{region.RootTable, ""}
		}
		return s.move(ctx, at)
	}
	if s.made == nil {
		s.made = map[boundary]bool{}
	}
	reshape := admin.Split
	if s.made[at] {
		reshape = admin.Merge
	}
	change, err := reshape(ctx, at.table, at.key)
	if err != nil && !IsPlacedElsewhere(err) {
		return err
	}
	if err == nil && !change.Changed {
		return fmt.Errorf("a split or merge of %s at %q %w", at.table, at.key, ErrAlreadyDone)
	}
	s.made[at] = !s.made[at]
	return nil
}

func (s *Shaper) move(ctx context.Context, at boundary) error {
	servers, err := s.Client.Admin().Servers(ctx)
	servers = slices.DeleteFunc(servers, func(info client.ServerInfo) bool { return (info.Group == "") != (s.Group == "" || at.table != s.Table) })
	if err != nil || len(servers) == 0 {
		return err
	}
	_, err = s.Client.Admin().Move(ctx, at.table, at.key, servers[s.Random.IntN(len(servers))].Server)
	if errors.Is(err, region.ErrInvalid) || IsPlacedElsewhere(err) { // The server may have died since it was listed.
		return nil
	}
	return err
}

// IsPlacedElsewhere reports whether a change was made, but its regions did not open where it meant them to.
// [VerifyLayout] demands its boundary like any other.
func IsPlacedElsewhere(err error) bool { return failedWith(err, " elsewhere") }

// HadNoTarget reports whether a drain began, and then the other servers died.
func HadNoTarget(err error) bool { return failedWith(err, "no other server") }

// failedWith reads the text too, since the kind "failed" is also that of every surprise.
func failedWith(err error, text string) bool {
	return err != nil && !rpc.HasKind(err) && strings.Contains(err.Error(), text)
}

// VerifyLayout returns an error unless the master's check finds nothing, regions cover .META. and each
// shaper's table, and the boundaries at its keys are just those that it made.
func VerifyLayout(ctx context.Context, shapers ...*Shaper) error {
	faults, err := shapers[0].Client.Admin().Check(ctx)
	if len(faults) > 0 {
		err = errors.Join(err, fmt.Errorf("check found %+v", faults))
	}
	for _, s := range shapers {
		err = errors.Join(err, s.verify(ctx))
	}
	return err
}

func (s *Shaper) verify(ctx context.Context) error {
	starts := map[boundary]bool{}
	for _, table := range []string{s.Table, region.MetaTable} {
		var coverage meta.Coverage
		for route, err := range s.Client.Table(table).Routes(ctx, region.Range{}) {
			if flaw, found := coverage.Add(route.Range); err != nil || found {
				return errors.Join(err, fmt.Errorf("listing %s: %+v", table, flaw))
			}
			starts[boundary{table, route.Start}] = true
		}
		if flaw, found := coverage.End(); found {
			return fmt.Errorf("listing %s: %+v", table, flaw)
		}
	}
	for _, at := range slices.Collect(maps.Keys(s.made)) {
		if starts[at] != s.made[at] {
			return fmt.Errorf("a boundary of %s at %q: got %v, want %v", at.table, at.key, starts[at], s.made[at])
		}
	}
	return nil
}
