package ingest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// loadNew makes a table that appears whole or not at all.
func (s *Source) loadNew(ctx context.Context, c *client.Client, name string, rows *sorter) error {
	if s.Rows == 0 {
		return c.Admin().CreateTable(ctx, name, client.TableSpec{})
	}
	t := session.HiddenTable{Session: c.Session(), Name: name, Seal: rand.Text(), Load: true}
	err := t.Begin(ctx, &wire.BeginRestoreRequest{Uid: catalog.NewUID(false), Filled: []uint32{0}})
	if err != nil && ctx.Err() == nil && !errors.Is(err, region.ErrUnknownOutcome) {
		return err
	}
	var renewing sync.WaitGroup
	defer renewing.Wait()
	working, stop := context.WithCancel(ctx)
	defer stop()
	if err == nil {
		renewing.Go(func() {
			for wait.Sleep(working, session.RenewHiddenEvery) == nil {
				_ = t.Renew(working) // The next write finds out.
			}
		})
		_, err = s.write(ctx, rows, func(ctx context.Context, batch []client.Mutation) (int, error) {
			id := rpc.NewRequestID() // Its tries share this, so that one which arrives late undoes no later record.
			if err := t.Write(ctx, wireMutations(batch), func() []byte { return id }, func(row string) string { return row }); err != nil {
				return 0, err
			}
			return len(batch), nil
		})
	}
	if err != nil {
		session.Abandon(ctx, t)
		return &StoppedError{rpc.Repeatable(err), "the table " + name + " was not created"}
	}
	if err := t.Commit(ctx); err != nil {
		return &StoppedError{err, "if the table " + name + " appears, it has every row"}
	}
	return nil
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
