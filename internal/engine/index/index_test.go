package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/follower"
	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/host/hosttest"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk/disk"
	"github.com/rootmeta/rootmeta/internal/engine/rowstore"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// A cluster is servers on one store, with the test for a master.
type cluster struct {
	testing.TB
	files   store.Store
	counter uint64 // for epochs, region ids and marks
	stuck   []region.Route
}

func simulate(t *testing.T, test func(c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(&cluster{TB: t, files: store.NewMemory()}) })
}

func (c *cluster) next() uint64 {
	c.counter++
	return c.counter
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) expect(got *wire.Routes, want ...region.Route) {
	c.Helper()
	if routes, err := rpc.Unpack(got); err != nil || !slices.Equal(routes, want) {
		c.Fatalf("got %v, %v; want %v", routes, err, want)
	}
}

// cut returns the routes of a table with those boundaries, on two servers in turn.
func (c *cluster) cut(table string, boundaries ...string) (routes []region.Route) {
	keys := slices.Concat([]string{""}, boundaries, []string{""})
	for i := range len(keys) - 1 {
		r := region.Region{Table: table, UID: "0123456789abcdef", Range: region.Range{Start: keys[i], End: keys[i+1]}, ID: 1_700_000_000_000}
		routes = append(routes, region.Route{Region: r, Server: fmt.Sprint("127.0.0.1:761", i%2), StartCode: uint64(1 + i%2), Epoch: c.next()})
	}
	return routes
}

func numbered(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf("%016d", i))
	}
	return keys
}

type server struct {
	*cluster
	rows  *rowstore.Store
	owner *hosttest.Owner
	index wire.IndexServer
}

func (c *cluster) start(cacheDir string) *server {
	owner := &hosttest.Owner{}
	rows, err := rowstore.Open(host.Config{Store: c.files, Owner: owner, Cache: disk.Config{Dir: cacheDir}})
	c.must(err)
	c.Cleanup(func() { c.must(rows.Stop()) })
	s := &server{c, rows, owner, NewService(rows, func(r region.Route) { c.stuck = append(c.stuck, r) })}
	owner.Handler = rows
	return s
}

// A placed region is a region of an index that a server has opened.
type placed struct {
	*server
	route region.Route
}

func (s *server) open(r region.Region, predecessors ...region.Region) placed {
	p := placed{s, region.Route{Region: r, Server: "s", StartCode: 1, Epoch: s.next()}}
	s.must(s.owner.Open(s.Context(), p.route, predecessors...))
	return p
}

func (s *server) openMeta(start, end string, predecessors ...region.Region) placed {
	return s.open(region.Region{Table: region.MetaTable, UID: "meta", Range: region.Range{Start: start, End: end}, ID: s.next()}, predecessors...)
}

func (p placed) close(reason member.Reason) {
	p.must(p.owner.Close(p.Context(), p.route, reason))
}

func (p placed) target() *wire.Target { return rpc.Target(p.route, p.route.Start) }

func (p placed) edit(request *wire.EditRequest) error {
	request.Target, request.Mark = p.target(), cmp.Or(request.GetMark(), &wire.Mark{Term: 1, Sequence: p.next()})
	_, err := p.index.Edit(p.Context(), request)
	return err
}

func (p placed) put(routes ...region.Route) {
	p.Helper()
	p.must(p.edit(&wire.EditRequest{Put: rpc.Pack(routes), Origin: "2026-01-01T00:00:00Z created", Assignment: "2026-01-01T00:00:00Z"}))
}

func (p placed) checkpoint() {
	_, err := p.rows.Service().Checkpoint(p.Context(), p.target())
	p.must(err)
}

func (p placed) query(probes ...string) *wire.Query {
	q := &wire.Query{Target: p.target()}
	for _, probe := range probes {
		q.Probes = append(q.Probes, []byte(probe))
	}
	return q
}

func (s *server) lookup(queries ...*wire.Query) []*wire.Answer {
	reply, err := s.index.Lookup(s.Context(), &wire.LookupRequest{Queries: queries})
	s.must(err)
	return reply.GetAnswers()
}

func (p placed) list(request *wire.ListRequest) *wire.ListResponse {
	request.Target = p.target()
	reply, err := p.index.List(p.Context(), request)
	p.must(err)
	return reply
}

func (p placed) poll(table string, after uint64) (*wire.ChangesResponse, error) {
	return p.index.Changes(p.Context(), &wire.ChangesRequest{Target: p.target(), Range: rpc.WireRange(meta.Span(table, region.Range{})), AfterVersion: after})
}

func (p placed) changes(table string, after uint64) *wire.ChangesResponse {
	reply, err := p.poll(table, after)
	p.must(err)
	return reply
}

func TestALookupFindsTheLastRowOfItsOwnTable(t *testing.T) {
	simulate(t, func(c *cluster) {
		p := c.start("").openMeta("", "")
		ts, others := c.cut("t", "\x00", ",", "m", "\xff"), c.cut("t1", "m")
		ts[1].Group, ts[1].Endpoint = "docs", ts[1].Server
		p.put(slices.Concat(ts[:3], others)...)
		p.checkpoint()
		p.put(ts[3:]...)
		for i, key := range []string{"", "\x00\x00", "l", "m", "\xff\xff"} {
			c.expect(p.lookup(p.query(meta.Probe("t", key)))[0].GetRoutes(), ts[i])
		}
		c.expect(p.lookup(p.query(meta.Boundary("t", "m")))[0].GetRoutes(), ts[2])
		c.expect(p.lookup(p.query(meta.Probe("t-1", "a")))[0].GetRoutes())

		many := p.query(meta.Probe("t", "a"), meta.Probe("t", "b"), meta.Probe("t", "n"))
		many.Prefetch = 2
		stale, disordered := p.query("x"), p.query("b", "a")
		stale.Target.Epoch++
		answers := p.lookup(stale, many, disordered)
		c.expect(answers[1].GetRoutes(), ts[2:]...)
		if answers[0].GetError().GetKind() != "stale_route" || answers[1].GetAnswered() != 3 || answers[2].GetError().GetKind() != "invalid" {
			c.Errorf("got %v", answers)
		}
	})
}

func TestAReplyStopsAtAPageButAnswersTheFirstProbe(t *testing.T) {
	simulate(t, func(c *cluster) {
		p, keys := c.start("").openMeta("", ""), numbered(200)
		var probes []string
		for i := range keys {
			keys[i] += strings.Repeat("k", 8000)
			probes = append(probes, meta.Probe("t", keys[i]))
		}
		routes := c.cut("t", keys...)
		p.put(routes...)
		answers := p.lookup(p.query(probes...), p.query(probes[0]))
		n := answers[0].GetAnswered()
		if n == 0 || n == 200 || answers[1].GetAnswered() != 0 {
			c.Fatalf("answered %d and %d", n, answers[1].GetAnswered())
		}
		c.expect(answers[0].GetRoutes(), routes[1:n+1]...)
	})
}

func TestTheMasterHearsOfARefusedEpochOnlyWhileACoveringRowHasIt(t *testing.T) {
	simulate(t, func(c *cluster) {
		p, routes := c.start("").openMeta("", ""), c.cut("t", "m")
		p.put(routes[0])
		for key, epoch := range map[string]uint64{"a": routes[0].Epoch, "b": routes[1].Epoch, "m": routes[0].Epoch} {
			q := p.query(meta.Probe("t", key))
			q.RefusedEpoch = epoch
			p.lookup(q)
		}
		if !slices.Equal(c.stuck, routes[:1]) {
			c.Errorf("heard of %v", c.stuck)
		}
	})
}

func TestAListingPagesFiltersAndCounts(t *testing.T) {
	simulate(t, func(c *cluster) {
		p, routes := c.start("").openMeta("", ""), c.cut("t", "b", "c")
		p.put(slices.Concat(c.cut("s"), routes, c.cut("u"))...)
		span := rpc.WireRange(meta.Span("t", region.Range{}))
		first := p.list(&wire.ListRequest{Range: span, Limit: 2})
		c.expect(first.GetRoutes(), routes[:2]...)
		rest := p.list(&wire.ListRequest{Range: &wire.Range{Start: first.GetResume(), End: span.GetEnd()}, Limit: 1})
		c.expect(rest.GetRoutes(), routes[2])
		last := p.list(&wire.ListRequest{Range: span, Limit: 1, Reverse: true})
		c.expect(p.list(&wire.ListRequest{Range: &wire.Range{Start: span.GetStart(), End: last.GetResume()}, Reverse: true}).GetRoutes(), routes[1], routes[0])
		c.expect(p.list(&wire.ListRequest{Range: span, StartCodes: []uint64{1}}).GetRoutes(), routes[0], routes[2])
		count := p.list(&wire.ListRequest{Range: span, CountOnly: true})
		c.expect(count.GetRoutes())
		if len(rest.GetResume()) != 0 || count.GetCount() != 3 || count.GetVersion() != 5 {
			c.Errorf("the last page is %v, and the count %v", rest, count)
		}
	})
}

func TestListingAllocatesNothingForEachRow(t *testing.T) {
	c := &cluster{TB: t, files: store.NewMemory()}
	p := c.start("").openMeta("", "")
	p.put(c.cut("t", numbered(5000)...)...)
	p.checkpoint()
	if allocations := testing.AllocsPerRun(1, func() { p.list(&wire.ListRequest{}) }); allocations > 200 {
		t.Errorf("listing 5000 routes took %v allocations", allocations)
	}
}

func TestOnlyMetaHasHistorianColumnsAndAnEmptyOriginLeavesTheOld(t *testing.T) {
	simulate(t, func(c *cluster) {
		s := c.start("")
		const info = "info:epoch info:regioninfo info:server info:serverstartcode "
		for table, want := range map[string]string{region.MetaTable: info, "t": "historian:assignment=now historian:origin=then " + info} {
			above, _ := root.Above(table)
			p, route := s.open(region.Region{Table: above, UID: fmt.Sprint(c.next())}), c.cut(table)[0]
			c.must(p.edit(&wire.EditRequest{Put: rpc.Pack([]region.Route{route}), Origin: "then", Assignment: "then"}))
			c.must(p.edit(&wire.EditRequest{Put: rpc.Pack([]region.Route{route}), Assignment: "now"}))
			row, err := s.rows.Service().Get(c.Context(), &wire.GetRequest{Target: rpc.Target(p.route, meta.Key(route.Region))})
			c.must(err)
			got := ""
			for _, column := range row.GetColumns() {
				if got += column.GetName(); strings.HasPrefix(column.GetName(), "historian") {
					got += "=" + string(column.GetValue())
				}
				got += " "
			}
			if got != want {
				c.Errorf("%s has %q; want %q", above, got, want)
			}
		}
	})
}

func TestARefusedEditChangesNothing(t *testing.T) {
	simulate(t, func(c *cluster) {
		p, routes := c.start("").openMeta("", meta.Boundary("t", "m")), c.cut("t", "b", "m")
		p.put(routes[0])
		for kind, requests := range map[error][]*wire.EditRequest{
			region.ErrConflict: {{Put: rpc.Pack(routes[1:2]), Mark: &wire.Mark{Term: 1}}},
			region.ErrInvalid: {
				{Put: rpc.Pack(routes[1:2]), Mark: &wire.Mark{}},
				{Put: rpc.Pack(routes[1:])},
				{Put: rpc.Pack(c.cut(region.MetaTable))},
				{Put: rpc.Pack(routes[1:2]), Origin: strings.Repeat("o", region.MaxRowBytes)},
				{Put: &wire.Routes{Owner: []uint32{3}}},
			},
		} {
			for i, request := range requests {
				request.Delete = rpc.Pack(routes[:1])
				if err := p.edit(request); !errors.Is(err, kind) {
					c.Errorf("edit %d: got %v; want %v", i, err, kind)
				}
			}
		}
		c.expect(p.list(&wire.ListRequest{}).GetRoutes(), routes[0])
	})
}

func TestAPollEndsAtAChangeInItsRangeOrAtAClose(t *testing.T) {
	simulate(t, func(c *cluster) {
		p, routes := c.start("").openMeta("", ""), c.cut("t", "m")
		polls := func(after uint64, meanwhile func()) (reply *wire.ChangesResponse, err error) {
			began, done := time.Now(), make(chan struct{})
			go func() { defer close(done); reply, err = p.poll("t", after) }()
			synctest.Wait()
			meanwhile()
			if <-done; time.Since(began) >= pollFor {
				c.Errorf("the poll after version %d ran to its end", after)
			}
			return reply, err
		}
		reply, err := polls(0, func() { p.put(c.cut("other")...); synctest.Wait(); p.put(routes[1], routes[0]) })
		c.must(err)
		c.expect(reply.GetRoutes(), routes[1], routes[0])
		reply, _ = polls(reply.GetVersion(), func() { c.must(p.edit(&wire.EditRequest{Delete: rpc.Pack(routes[1:])})) })
		if quiet := p.changes("t", reply.GetVersion()); !reply.GetDeleted() || quiet.GetDeleted() || quiet.GetVersion() != reply.GetVersion() {
			c.Errorf("got %v, then %v", reply, quiet)
		}
		if _, err = polls(reply.GetVersion(), func() { p.close(member.Moving) }); !errors.Is(err, region.ErrStaleRoute) {
			c.Errorf("at a close: %v", err)
		}
	})
}

func TestChangesGoOnAcrossASplitAMergeAndAFailover(t *testing.T) {
	simulate(t, func(c *cluster) {
		s, boundary := c.start(""), meta.Boundary("u", "")
		p := s.openMeta("", "")
		p.put(c.cut("t", "m")...)
		version := p.list(&wire.ListRequest{}).GetVersion()
		reassign := func() []region.Route {
			route := c.cut("t", "m")[:1]
			p.put(route...)
			return route
		}
		sees := func(want []region.Route) {
			c.Helper()
			reply := p.changes("t", version)
			c.expect(reply.GetRoutes(), want...)
			version = reply.GetVersion()
		}

		parent := p.route.Region
		p.close(member.Retiring)
		p = s.openMeta("", boundary, parent)
		right := s.openMeta(boundary, "", parent)
		sees(reassign())

		right.put(c.cut("u", numbered(50)...)...) // Its clock runs ahead.
		unseen := reassign()
		p.close(member.Retiring)
		right.close(member.Retiring)
		p = s.openMeta("", "", p.route.Region, right.route.Region)
		sees(unseen)
		sees(reassign())

		unseen = reassign()
		p.checkpoint()
		c.must(s.rows.Stop())
		p = c.start("").open(p.route.Region)
		sees(unseen)
	})
}

func TestAWatcherCatchesUpAfterMoreChangesThanTheLogHolds(t *testing.T) {
	simulate(t, func(c *cluster) {
		p := c.start("").openMeta("", "")
		routes := c.cut("t", numbered(17_000)...)
		p.put(routes...)
		seen := 0
		for version := uint64(0); version < uint64(len(routes)); {
			reply := p.changes("t", version)
			if reply.GetBehind() {
				c.Fatalf("it is behind after version %d", version)
			}
			seen, version = seen+len(reply.GetRoutes().GetIds()), reply.GetVersion()
		}
		if seen != len(routes) {
			c.Errorf("it saw %d of %d routes", seen, len(routes))
		}
		c.expect(p.changes("t", 17_000).GetRoutes(), routes[17_000])
		if reply := p.changes("t", 20_000); !reply.GetBehind() {
			c.Error("a version that the region has never had is not refused")
		}
	})
}

func TestAFollowerAnswersOnlyWhenAskedToAndTakesOver(t *testing.T) {
	simulate(t, func(c *cluster) {
		p, copied, routes := c.start("").openMeta("", ""), c.start(""), c.cut("t", "m")
		copied.rows.Follow([]region.Route{p.route}, func(ctx context.Context, at follower.Position) bool {
			reply, _ := p.index.Follow(ctx, &wire.FollowRequest{Target: rpc.Target(at.Route, ""), Follower: &wire.Follower{Server: "f", JournalId: at.JournalID, ImageId: at.ImageID}})
			return reply.GetLatest()
		})
		p.put(routes[0])
		p.checkpoint()
		p.put(routes[1])
		time.Sleep(time.Second)
		state, err := p.rows.Service().Inspect(c.Context(), p.target())
		if f := state.GetFollowers(); err != nil || len(f) != 1 || f[0].GetJournalId() != state.GetJournalId() || f[0].GetImageId() != state.GetImageId() {
			c.Errorf("the owner says %v, %v", state, err)
		}
		strict, lax := p.query(meta.Probe("t", "z")), p.query(meta.Probe("t", "z"))
		lax.FollowerOk = true
		answers := copied.lookup(strict, lax)
		c.expect(answers[1].GetRoutes(), routes[1])
		if answers[0].GetError().GetKind() != "stale_route" {
			c.Errorf("got %v", answers)
		}

		routes = c.cut("t", "m")
		p.put(routes[1]) // which the follower has had no time to see
		promoted := copied.open(p.route.Region)
		answers = copied.lookup(promoted.query(meta.Probe("t", "z")), lax)
		c.expect(answers[0].GetRoutes(), routes[1])
		c.expect(answers[1].GetRoutes(), routes[1])
	})
}
