package partition

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Each of the two keys has a region of the table to itself.
const (
	markerTable   = "markers"
	key, otherKey = "a", "b"
	column        = "v"
)

// A marker is a row that a scene has placed on a server, out of the storm's way, to see what becomes of it.
type marker struct {
	*scene
	key   string
	route region.Route // as placed
	value string       // the last that was acknowledged
}

func (s *scene) place(key string, server party) *marker {
	s.t.Helper()
	m := &marker{scene: s, key: key}
	address := s.processes[server].Address
	s.await("a marker to be placed on "+string(server), func() bool {
		change, err := s.client.Admin().Move(s.t.Context(), markerTable, key, address)
		if err != nil || len(change.Routes) == 0 {
			return false
		}
		m.route = change.Routes[0]
		return m.route.Server == address
	})
	m.write()
	return m
}

// write and expectValue go through the client, and so to whoever owns the row now.
func (m *marker) write() {
	m.t.Helper()
	m.writes++
	m.value = fmt.Sprint(m.writes)
	_, err := m.client.Table(markerTable).Put(m.t.Context(), m.key, map[string]string{column: m.value})
	must(m.t, err)
}

func (m *marker) expectValue() {
	m.t.Helper()
	row, err := m.client.Table(markerTable).Get(m.t.Context(), m.key)
	must(m.t, err)
	if got := row.Columns[column]; got != m.value {
		m.t.Fatalf("row %s: got %q, but %q was acknowledged", m.key, got, m.value)
	}
}

// readInPlace and writeInPlace make one call, by the route that the marker was placed at.
func (m *marker) readInPlace() error {
	ctx, cancel := context.WithTimeout(m.t.Context(), callTimeout)
	defer cancel()
	_, err := wire.NewRowsClient(m.pool.Conn(m.route.Server)).Get(ctx, &wire.GetRequest{Target: rpc.Target(m.route, m.key)})
	return err
}

func (m *marker) writeInPlace() error {
	ctx, cancel := context.WithTimeout(m.t.Context(), callTimeout)
	defer cancel()
	_, err := wire.NewRowsClient(m.pool.Conn(m.route.Server)).Write(ctx, &wire.WriteRequest{
		Target:    rpc.Target(m.route, m.key),
		RequestId: append(binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixMicro())), rand.Text()[:8]...),
		Mutations: []*wire.Mutation{{Key: []byte(m.key), Columns: []*wire.Column{{Name: column, Value: []byte("stale")}}}},
	})
	return err
}

// stays writes and reads the row, and returns an error unless it is still served where it was placed.
func (m *marker) stays() error {
	m.t.Helper()
	m.write()
	m.expectValue()
	return m.servedInPlace()
}

// servedInPlace waits out a lapse of the lease, and returns an error if the route has gone stale.
func (m *marker) servedInPlace() (err error) {
	m.t.Helper()
	m.await("an answer from "+m.route.Server, func() bool {
		err = m.readInPlace()
		return err == nil || errors.Is(err, region.ErrStaleRoute)
	})
	if err != nil {
		return fmt.Errorf("%s has lost its region: %w", m.at(m.route.Server), err)
	}
	return nil
}

// expectFailover waits until another server has the row, whole, and writes it there.
func (m *marker) expectFailover() {
	m.t.Helper()
	table := m.client.Table(markerTable)
	m.await("the marker to fail over", func() bool {
		table.Invalidate(m.route)
		route, err := table.Locate(m.t.Context(), m.key)
		must(m.t, err)
		if route.Server == "" || route.Server == m.route.Server {
			table.Invalidate(route)
			return false
		}
		return route.Epoch > m.route.Epoch
	})
	m.expectValue()
	m.write()
}

// expectRefusal waits until the old route is refused in so many words. It must never be served.
func (m *marker) expectRefusal() {
	m.t.Helper()
	for what, call := range map[string]func() error{"read": m.readInPlace, "write": m.writeInPlace} {
		m.await("a refusal of a "+what, func() bool {
			err := call()
			silent := errors.Is(err, rpc.ErrNoReply)
			if !silent && !errors.Is(err, region.ErrStaleRoute) && !errors.Is(err, region.ErrUnavailable) {
				m.t.Fatalf("a %s by the old route: got %v, want a refusal", what, err)
			}
			return !silent
		})
	}
	m.expectValue()
}
