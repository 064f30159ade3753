package ingest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	renewEvery      = time.Second
	abandonPatience = 3 * time.Second
	// maxMisses bounds the lookups that may find no table, as one that races a split does while the table is hidden.
	maxMisses = 10
)

// A hiddenTable is filled as a restored one is: through a seal, and out of sight until it is committed. The master
// drops it if this process falls silent, so not even a kill leaves a part of it.
type hiddenTable struct {
	session    *session.Session
	name, seal string
}

func (s *Source) loadNew(ctx context.Context, c *client.Client, name string, rows *sorter) error {
	if s.Rows == 0 {
		return c.Admin().CreateTable(ctx, name, client.TableSpec{})
	}
	t := hiddenTable{c.Session(), name, rand.Text()}
	begin := &wire.BeginRestoreRequest{RequestId: rand.Text(), Table: name, Restore: t.seal, Uid: catalog.NewUID(false), Filled: []uint32{0}, Load: true}
	err := t.run(ctx, session.Bind(wire.NewBulkClient, wire.BulkClient.BeginRestore, begin))
	if err != nil && ctx.Err() == nil && !errors.Is(err, region.ErrUnknownOutcome) {
		return err
	}
	var renewing sync.WaitGroup
	defer renewing.Wait()
	working, stop := context.WithCancel(ctx)
	defer stop()
	if err == nil {
		renewing.Go(func() { t.keepRenewing(working) })
		_, err = s.write(ctx, rows, t.write)
	}
	if err != nil {
		t.abandon(ctx)
		return &StoppedError{rpc.Repeatable(err), "the table " + name + " was not created"}
	}
	if err := t.run(ctx, session.Bind(wire.NewBulkClient, wire.BulkClient.CommitRestore, t.request())); err != nil {
		return &StoppedError{err, "if the table " + name + " appears, it has every row"}
	}
	return nil
}

func (t hiddenTable) request() *wire.RestoreRequest {
	return &wire.RestoreRequest{RequestId: rand.Text(), Table: t.name, Restore: t.seal, Load: true}
}

func (t hiddenTable) run(ctx context.Context, request session.Request[wire.Job]) error {
	_, err := t.session.RunJob(ctx, "create "+t.name, request, nil)
	return err
}

func (t hiddenTable) keepRenewing(ctx context.Context) {
	for wait.Sleep(ctx, renewEvery) == nil {
		// If the master has given up, the next write or the commit finds out.
		_ = t.run(ctx, session.Bind(wire.NewBulkClient, wire.BulkClient.RenewRestore, t.request()))
	}
}

// abandon only saves the master the wait, so it neither tries for long nor reports a failure.
func (t hiddenTable) abandon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonPatience)
	defer cancel()
	_ = t.run(ctx, session.Bind(wire.NewBulkClient, wire.BulkClient.AbandonRestore, t.request()))
}

// write is a [batchWriter]. Its tries share a request id, so that one which arrives late undoes no later record.
func (t hiddenTable) write(ctx context.Context, batch []client.Mutation) (written int, err error) {
	rest, id := wireMutations(batch), rpc.NewRequestID()
	for misses := 0; len(rest) > 0; {
		var sent int
		err := t.session.Table(t.name).CallRows(ctx, "write to ", string(rest[0].GetKey()), func(ctx context.Context, route region.Route, owner wire.RowsClient) error {
			sent = sort.Search(len(rest), func(i int) bool { return !route.Contains(string(rest[i].GetKey())) })
			reply, err := owner.Write(ctx, &wire.WriteRequest{Target: rpc.Target(route, route.Start), RequestId: id, Seal: t.seal, Mutations: rest[:sent]})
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
			return 0, err
		}
	}
	return len(batch), nil
}

// wireMutations makes one put of the records of each key, since a request may name a key only once.
func wireMutations(batch []client.Mutation) []*wire.Mutation {
	mutations := make([]*wire.Mutation, 0, len(batch))
	for len(batch) > 0 {
		first := batch[0]
		for batch = batch[1:]; len(batch) > 0 && batch[0].Key == first.Key; batch = batch[1:] {
			maps.Copy(first.Columns, batch[0].Columns)
		}
		m := &wire.Mutation{Key: []byte(first.Key), Columns: make([]*wire.Column, 0, len(first.Columns))}
		for name, value := range first.Columns {
			m.Columns = append(m.Columns, &wire.Column{Name: name, Value: []byte(value)})
		}
		slices.SortFunc(m.Columns, func(a, b *wire.Column) int { return cmp.Compare(a.GetName(), b.GetName()) })
		mutations = append(mutations, m)
	}
	return mutations
}
