package systable

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// turns keeps one write in flight to each system region, so that marks arrive in order.
// Regions share a turn by epoch.
type turns [61]*semaphore.Weighted

func newTurns() *turns {
	var t turns
	for i := range t {
		t[i] = semaphore.NewWeighted(1)
	}
	return &t
}

// writeInOrder sends items one batch after another. A batch is the next items whose keys lie in one
// region. Each try at it has a fresh mark, so the one that is applied shuts out those before it.
func writeInOrder[T any](ctx context.Context, t *Tables, table string, items []T, keyOf func(T) string,
	send func(context.Context, grpc.ClientConnInterface, *wire.Target, *wire.Mark, []T) error,
) error {
	for sent := 0; len(items) > 0; items = items[sent:] {
		key := keyOf(items[0])
		err := t.retry(ctx, table, key, func(ctx context.Context, owner region.Route, conn grpc.ClientConnInterface) error {
			turn := t.writing[owner.Epoch%uint64(len(t.writing))]
			if err := turn.Acquire(ctx, 1); err != nil {
				return err
			}
			defer turn.Release(1)
			for sent = 0; sent < len(items) && owner.Contains(keyOf(items[sent])); {
				sent++
			}
			return send(ctx, conn, rpc.Target(owner, key), t.state.Mark(), items[:sent])
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Publish makes a change's edits of the index. Only the end of ctx stops it.
func (t *Tables) Publish(ctx context.Context, c change.Change, edits []change.RowEdit) error {
	index, ok := root.Above(edits[0].Route.Table)
	if !ok {
		return t.root.set(ctx, edits[0].Route)
	}
	var origin string // This and now go in the rows' historian family.
	now := time.Now().UTC().Format(time.RFC3339)
	if c.Kind == change.Create {
		origin = now + " create"
	} else if c.Kind.Retires() {
		origin = fmt.Sprintf("%s %s of %s", now, c.Kind, strings.Join(names(c.From), " and "))
	}
	keyOf := func(e change.RowEdit) string { return meta.Key(e.Route.Region) }
	return writeInOrder(ctx, t, index, edits, keyOf, func(ctx context.Context, conn grpc.ClientConnInterface, to *wire.Target, mark *wire.Mark, edits []change.RowEdit) error {
		put, del := rpc.Packer{Expected: len(edits)}, rpc.Packer{Expected: len(edits)}
		for _, e := range edits {
			if e.Delete {
				del.Add(e.Route)
			} else {
				put.Add(e.Route)
			}
		}
		_, err := wire.NewIndexClient(conn).Edit(ctx, &wire.EditRequest{Target: to, Mark: mark, Put: put.Routes(), Delete: del.Routes(), Origin: origin, Assignment: now})
		return err
	})
}

func names(routes []region.Route) (names []string) {
	for _, r := range routes {
		names = append(names, r.Name())
	}
	return names
}

// WriteRows writes rows of .CATALOG. or .HISTORY., each key once. Only the end of ctx stops it.
func (t *Tables) WriteRows(ctx context.Context, table string, mutations ...*wire.Mutation) error {
	mutations = slices.SortedFunc(slices.Values(mutations), func(a, b *wire.Mutation) int { return slices.Compare(a.GetKey(), b.GetKey()) })
	keyOf := func(m *wire.Mutation) string { return string(m.GetKey()) }
	return writeInOrder(ctx, t, table, mutations, keyOf, func(ctx context.Context, conn grpc.ClientConnInterface,
		to *wire.Target, mark *wire.Mark, mutations []*wire.Mutation) error {
		_, err := wire.NewRowsClient(conn).Write(ctx, &wire.WriteRequest{Target: to, Mark: mark, Mutations: mutations})
		return err
	})
}

// ReplaceRow returns the mutation that gives a row just these columns.
func ReplaceRow(key string, columns map[string]string) *wire.Mutation {
	m := &wire.Mutation{Op: wire.Mutation_OP_REPLACE, Key: []byte(key)}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		m.Columns = append(m.Columns, &wire.Column{Name: name, Value: []byte(columns[name])})
	}
	return m
}

// DeleteRow returns the mutation that deletes a row.
func DeleteRow(key string) *wire.Mutation {
	return &wire.Mutation{Op: wire.Mutation_OP_DELETE, Key: []byte(key)}
}
