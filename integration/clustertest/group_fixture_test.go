package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// rooms names both the group and its table.
const rooms = "rooms"

// A group is a cluster, and programs that serve the table rooms. It fails the test if a region is
// opened while another program could still serve its keys, or at too low an epoch.
type group struct {
	*clustertest.Cluster
	t     *testing.T
	admin *client.Admin
	table *client.Table
	// fault, if set, runs first in each Open and Close.
	fault atomic.Pointer[func(call, endpoint string) error]

	mu       sync.Mutex
	programs map[string]*program
	opened   []tenure
	calls    []string
}

type program struct {
	group    *group
	endpoint string
	server   atomic.Pointer[regionserver.Server]
}

type tenure struct {
	region.Route
	owner  *program
	closed bool
}

func newGroup(t *testing.T, config clustertest.Config, endpoints ...string) *group {
	t.Parallel()
	config.Servers = 1
	c := clustertest.Start(t, config)
	g := &group{Cluster: c, t: t, admin: c.Client().Admin(), table: c.Client().Table(rooms), programs: map[string]*program{}}
	for _, endpoint := range endpoints {
		g.join(regionserver.Config{Endpoint: endpoint})
	}
	return g
}

func (g *group) must(errs ...error) {
	g.t.Helper()
	if err := errors.Join(errs...); err != nil {
		g.t.Fatal(err)
	}
}

func (g *group) join(config regionserver.Config) *regionserver.Server {
	g.t.Helper()
	p := &program{group: g, endpoint: config.Endpoint}
	config.Group, config.HandlerTimeout = rooms, time.Second
	server, err := g.Join(config, p)
	g.must(err)
	p.server.Store(server)
	g.mu.Lock()
	g.programs[p.endpoint] = p
	g.mu.Unlock()
	return server
}

func (g *group) create(splits ...string) {
	g.t.Helper()
	g.must(g.admin.CreateTable(g.t.Context(), rooms, client.TableSpec{Group: rooms, SplitKeys: splits}))
}

func (p *program) serve(ctx context.Context, key string) error {
	return p.server.Load().Serve(ctx, rooms, key, func(context.Context, region.Route) error { return nil })
}

func (p *program) misbehave(call string) error {
	if fault := p.group.fault.Load(); fault != nil {
		return (*fault)(call, p.endpoint)
	}
	return nil
}

func (p *program) Open(ctx context.Context, a regionserver.Assignment) error {
	if err := p.misbehave("Open"); err != nil {
		return err
	}
	g, r := p.group, a.Route
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.Table != rooms || r.Endpoint != p.endpoint {
		g.t.Errorf("%s was given %v, with endpoint %q", p.endpoint, r, r.Endpoint)
	}
	for _, earlier := range g.opened {
		if ctx.Err() != nil || !earlier.Overlaps(r.Range) { // An Open that is too late is never served.
			continue
		}
		if earlier.Epoch >= r.Epoch || !earlier.closed && earlier.owner.serve(ctx, max(earlier.Start, r.Start)) == nil {
			g.t.Errorf("%v was opened beside %v", r, earlier.Route)
		}
	}
	g.opened = append(g.opened, tenure{Route: r, owner: p})
	g.calls = append(g.calls, fmt.Sprintf("open %s-%s after %d", r.Start, r.End, len(a.Predecessors)))
	return nil
}

func (p *program) Close(_ context.Context, r regionserver.Release) error {
	if err := p.misbehave("Close"); err != nil {
		return err
	}
	g := p.group
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened[slices.IndexFunc(g.opened, func(t tenure) bool { return t.Epoch == r.Route.Epoch })].closed = true
	g.calls = append(g.calls, fmt.Sprintf("close %s-%s %v", r.Route.Start, r.Route.End, r.Reason))
	return nil
}

// takeCalls returns the Handlers' calls since it last did, sorted.
func (g *group) takeCalls() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	calls := g.calls
	g.calls = nil
	return strings.Join(slices.Sorted(slices.Values(calls)), ", ")
}

// call has key served, as a client of the programs would, and returns by whom.
func (g *group) call(ctx context.Context, key string) (endpoint string, err error) {
	err = g.table.Do(ctx, key, func(ctx context.Context, r region.Route) error {
		g.mu.Lock()
		p := g.programs[r.Endpoint]
		g.mu.Unlock()
		if endpoint = r.Endpoint; p == nil {
			return region.Errorf(region.ErrUnavailable, "%s is not listening yet", endpoint)
		}
		return p.serve(ctx, key)
	})
	return endpoint, err
}

func (g *group) owner(key string) string {
	g.t.Helper()
	endpoint, err := g.call(g.t.Context(), key)
	g.must(err)
	return endpoint
}

// holdings counts the published routes by endpoint.
func (g *group) holdings() map[string]int {
	g.t.Helper()
	counts := map[string]int{}
	for r, err := range g.table.Routes(g.t.Context(), region.Range{}) {
		g.must(err)
		counts[r.Endpoint]++
	}
	return counts
}

func (g *group) await(what string, done func() bool) {
	g.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for poll := time.Tick(10 * time.Millisecond); !done(); <-poll {
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (g *group) awaitInspection(state, reason string) {
	g.t.Helper()
	var last string
	g.await(state+": "+reason, func() bool {
		got, err := g.admin.Inspect(g.t.Context(), rooms, "k")
		if now := fmt.Sprint(got.State, ": ", got.Reason, " ", err); now != last {
			g.t.Log("inspect says", now)
			last = now
		}
		return err == nil && got.State == state && strings.Contains(got.Reason, reason)
	})
}

func (g *group) check() {
	g.t.Helper()
	faults, err := g.admin.Check(g.t.Context())
	if g.must(err); len(faults) > 0 {
		g.t.Errorf("check found %+v", faults)
	}
}
