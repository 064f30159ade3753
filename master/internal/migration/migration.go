// Package migration brings a store of an older format to the current one, before a master leads on it.
//
// Nodes of two formats never work together. The steps are these, and each is safe to repeat after a crash:
//
//  1. [AwaitOlderNodes] waits until the coordinator lists no node of an older format.
//  2. The master claims its shard, which fences an older master that is frozen or cut off.
//  3. [Begin] raises the format in the store, so that no older node can start or get a new session.
//  4. [Finish] declares the older region servers dead, as some may be frozen, and waits out their leases.
//     One that wakes is refused when it joins again, since it names its format.
//  5. It gives each shard a witness, so that the loss of its folder shows even if it is not opened first.
//  6. It writes an image of the master's state, and last notes there that the migration is over.
//
// No region is converted. What earlier formats wrote is still read, and each checkpoint writes a new image.
package migration

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/region"
)

// remindEvery is how often a master that waits says so.
const remindEvery = 10 * time.Second

// AwaitOlderNodes returns once the store needs no migration, or no node of an older format is registered.
func AwaitOlderNodes(ctx context.Context, s store.Store, coordinator coord.Coordinator, log *slog.Logger) error {
	for {
		view, changed := coordinator.View()
		older := olderNodes(view)
		if len(older) == 0 {
			return nil
		}
		cluster, err := format.Read(ctx, s)
		if err != nil || !cluster.Older() {
			return err
		}
		log.Warn("waiting to migrate the store: stop these nodes, which are of an older release",
			"nodes", region.Escape(strings.Join(older, ",")), "format", cluster.Format)
		if err := wait.For(ctx, changed, remindEvery); err != nil {
			return err
		}
	}
}

func olderNodes(view coord.View) (addresses []string) {
	for _, m := range view.Members {
		if m.Format < format.Current {
			addresses = append(addresses, m.Server)
		}
	}
	slices.Sort(addresses)
	return addresses
}

// Begin raises the format of a store whose master's shard the caller has claimed, unless that has been done.
func Begin(ctx context.Context, s store.Store, log *slog.Logger) error {
	cluster, err := format.Read(ctx, s)
	if err != nil {
		return err
	}
	if cluster.Older() {
		log.Info("migrating the store", "from_format", cluster.Format, "to_format", format.Current)
	}
	return format.Raise(ctx, s)
}

// Finish does the rest, unless an earlier master has. No server may have joined the roster in this term.
func Finish(ctx context.Context, s store.Store, st *state.State, roster *servers.Roster, log *slog.Logger) error {
	if st.Migrated.IsSet() {
		return nil
	}
	if err := roster.EndRowStores(ctx, "it is of an older format"); err != nil {
		return err
	}
	if err := shard.WitnessAll(ctx, s); err != nil {
		return err
	}
	if err := st.NoteMigration(ctx); err != nil {
		return err
	}
	if st.Bootstrapped.IsSet() {
		log.Info("the store is migrated", "format", format.Current)
	}
	return nil
}
