package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sort"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// RenewHiddenEvery is how often the master should hear from whoever fills a hidden table.
const RenewHiddenEvery = time.Second

// A HiddenTable is filled through a seal, by a restore or a load, and is out of sight until it is committed.
// The master drops it if this process falls silent, so not even a kill leaves a part of it.
type HiddenTable struct {
	Session    *Session
	Name, Seal string
	// Load says that the rows come from a file, and not from a savepoint.
	Load bool
}

func (t HiddenTable) run(ctx context.Context, request Request[wire.Job]) error {
	what := "restore "
	if t.Load {
		what = "create "
	}
	_, err := t.Session.RunJob(ctx, what+t.Name, request, nil)
	return err
}

func (t HiddenTable) request() *wire.RestoreRequest {
	return &wire.RestoreRequest{RequestId: rand.Text(), Table: t.Name, Restore: t.Seal, Load: t.Load}
}

// Begin makes the table. It fills in what the request shares with those that follow.
func (t HiddenTable) Begin(ctx context.Context, plan *wire.BeginRestoreRequest) error {
	plan.RequestId, plan.Table, plan.Restore, plan.Load = rand.Text(), t.Name, t.Seal, t.Load
	return t.run(ctx, Bind(wire.NewBulkClient, wire.BulkClient.BeginRestore, plan))
}

// Renew tells the master that the work goes on. If that has given up, the next write or the commit finds out too.
func (t HiddenTable) Renew(ctx context.Context) error {
	return t.run(ctx, Bind(wire.NewBulkClient, wire.BulkClient.RenewRestore, t.request()))
}

// Commit shows the table.
func (t HiddenTable) Commit(ctx context.Context) error {
	return t.run(ctx, Bind(wire.NewBulkClient, wire.BulkClient.CommitRestore, t.request()))
}

// Abandon only saves the master the wait, so it neither tries for long nor reports a failure.
func Abandon(ctx context.Context, tables ...HiddenTable) {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for _, t := range tables {
		_ = t.run(ctx, Bind(wire.NewBulkClient, wire.BulkClient.AbandonRestore, t.request()))
	}
}

// Write sends mutations, which are in order of key, to their regions. id gives each attempt its request id,
// and routeKey the key that a row is routed by.
func (t HiddenTable) Write(ctx context.Context, rest []*wire.Mutation, id func() []byte, routeKey func(row string) string) error {
	const maxMisses = 10 // A lookup that races a split finds no table while that is hidden.
	key := func(i int) string { return routeKey(string(rest[i].GetKey())) }
	for misses := 0; len(rest) > 0; {
		var sent int
		err := t.Session.Table(t.Name).CallRows(ctx, "write to ", key(0), func(ctx context.Context, route region.Route, owner wire.RowsClient) error {
			sent = sort.Search(len(rest), func(i int) bool { return !route.Contains(key(i)) })
			reply, err := owner.Write(ctx, &wire.WriteRequest{Target: rpc.Target(route, route.Start), RequestId: id(), Seal: t.Seal, Mutations: rest[:sent]})
			for _, result := range reply.GetResults() {
				err = cmp.Or(err, rpc.Error(result.GetError()))
			}
			return err
		})
		switch {
		case err == nil:
			rest, misses = rest[sent:], 0
		case errors.Is(err, region.ErrNoTable) && misses < maxMisses && wait.Sleep(ctx, time.Millisecond<<misses) == nil:
			misses++
		default:
			return err
		}
	}
	return nil
}
