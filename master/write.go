package master

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// turns keeps one write in flight to each system region, so that marks arrive in order.
// Regions share a turn by epoch.
type turns [61]wait.Semaphore

func newTurns() (t turns) {
	for i := range t {
		t[i] = make(wait.Semaphore, 1)
	}
	return t
}

// writeAt makes a write to the system region that holds key, with a fresh mark for each try,
// until one is applied. Then the region refuses any earlier try that is still on its way.
func (r *reign) writeAt(ctx context.Context, table, key string, write func(context.Context, region.Route, grpc.ClientConnInterface, *wire.Mark) error) error {
	return persist(ctx, func() error {
		return r.atOwner(ctx, table, key, func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface) error {
			turn := r.writing[route.Epoch%uint64(len(r.writing))]
			if err := turn.Acquire(ctx); err != nil {
				return err
			}
			defer turn.Release()
			return write(ctx, route, conn, r.mark())
		})
	})
}

// historian is the columns of that family, for the rows that a change writes.
type historian struct{ origin, assignment string }

func historianOf(p *procedure) historian {
	now := time.Now().UTC().Format(time.RFC3339)
	h := historian{assignment: now}
	switch c := p.change; {
	case c.kind == kindCreate:
		h.origin = now + " create"
	case c.kind.reshapes():
		h.origin = fmt.Sprintf("%s %s of %s", now, c.kind, strings.Join(names(c.from), " and "))
	}
	return h
}

func names(routes []region.Route) []string {
	names := make([]string, len(routes))
	for i, r := range routes {
		names[i] = r.Name()
	}
	return names
}

// editRows makes the edits in order. Neighbours that fall in one region of the index go as one batch.
func (r *reign) editRows(ctx context.Context, edits []rowEdit, h historian) error {
	index, ok := root.Above(edits[0].route.Table)
	if !ok {
		return r.setRoot(ctx, edits[0].route)
	}
	for len(edits) > 0 {
		key, sent := meta.Key(edits[0].route.Region), 0
		err := r.writeAt(ctx, index, key, func(ctx context.Context, owner region.Route, conn grpc.ClientConnInterface, mark *wire.Mark) error {
			var put, del rpc.Packer
			for sent = 0; sent < len(edits) && owner.Contains(meta.Key(edits[sent].route.Region)); sent++ {
				if e := edits[sent]; e.delete {
					del.Add(e.route)
				} else {
					put.Add(e.route)
				}
			}
			_, err := wire.NewIndexClient(conn).Edit(ctx, &wire.EditRequest{
				Target: rpc.Target(owner, key), Mark: mark, Put: put.Routes(), Delete: del.Routes(), Origin: h.origin, Assignment: h.assignment,
			})
			return err
		})
		if err != nil {
			return err
		}
		edits = edits[sent:]
	}
	return nil
}

// writeRows writes rows of .CATALOG. or .HISTORY., each key once.
func (r *reign) writeRows(ctx context.Context, table string, mutations ...*wire.Mutation) error {
	mutations = slices.SortedFunc(slices.Values(mutations), func(a, b *wire.Mutation) int { return slices.Compare(a.GetKey(), b.GetKey()) })
	for len(mutations) > 0 {
		key, sent := string(mutations[0].GetKey()), 0
		err := r.writeAt(ctx, table, key, func(ctx context.Context, owner region.Route, conn grpc.ClientConnInterface, mark *wire.Mark) error {
			for sent = 0; sent < len(mutations) && owner.Contains(string(mutations[sent].GetKey())); {
				sent++
			}
			_, err := wire.NewRowsClient(conn).Write(ctx, &wire.WriteRequest{Target: rpc.Target(owner, key), Mark: mark, Mutations: mutations[:sent]})
			return err
		})
		if err != nil {
			return err
		}
		mutations = mutations[sent:]
	}
	return nil
}

func replaceRow(key string, columns map[string]string) *wire.Mutation {
	m := &wire.Mutation{Op: wire.Mutation_OP_REPLACE, Key: []byte(key)}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		m.Columns = append(m.Columns, &wire.Column{Name: name, Value: []byte(columns[name])})
	}
	return m
}

func deleteRow(key string) *wire.Mutation {
	return &wire.Mutation{Op: wire.Mutation_OP_DELETE, Key: []byte(key)}
}
