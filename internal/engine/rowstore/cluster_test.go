package rowstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rootmeta/rootmeta/internal/engine/host"
	"github.com/rootmeta/rootmeta/internal/engine/host/hosttest"
	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// tb is what tests, benchmarks and rapid have in common.
type tb interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
	Context() context.Context
}

// A cluster is servers on one store, with the test for a master.
type cluster struct {
	t       tb
	ctx     context.Context
	files   store.Store
	config  host.Config
	counter uint64 // for epochs, region ids, start codes and request ids
}

func newCluster(t tb) *cluster {
	return &cluster{t: t, ctx: t.Context(), files: store.NewMemory(), config: host.Config{Bounds: rows.Bounds{ChunkBytes: 16 << 10}}}
}

// simulate runs a test on a fake clock, and fails it if a goroutine outlives its servers.
func simulate(t *testing.T, test func(t *testing.T, c *cluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newCluster(t)) })
}

func (c *cluster) next() uint64 {
	c.counter++
	return c.counter
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
}

// refused fails unless err is of that kind and mentions text.
func (c *cluster) refused(err, kind error, text string) {
	c.t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		c.t.Fatalf("got %v (%s); want %v mentioning %q", err, rpc.KindName(err), kind, text)
	}
}

type server struct {
	*cluster
	rows      *Store
	owner     *hosttest.Owner
	startCode uint64
}

func (c *cluster) start() *server { return c.startOn(c.files) }

// startWatched starts a server whose calls to the store pass through intercept.
func (c *cluster) startWatched(intercept func(store.Call) error) *server {
	return c.startOn(c.files.(*store.Memory).View(intercept))
}

func (c *cluster) startOn(files store.Store) *server {
	config := c.config
	owner := &hosttest.Owner{}
	config.Store, config.Owner = files, owner
	rows, err := Open(config)
	c.must(err)
	c.t.Cleanup(func() { c.must(rows.Stop()) })
	s := &server{cluster: c, rows: rows, owner: owner, startCode: c.next()}
	owner.Handler = rows
	return s
}

// region returns a new region of table.
func (c *cluster) region(table, start, end string) region.Region {
	return region.Region{Table: table, UID: "u1", Range: region.Range{Start: start, End: end}, ID: c.next()}
}

// A placed region is one that a server has opened.
type placed struct {
	*server
	route region.Route
}

func (s *server) assign(r region.Region) placed {
	return placed{s, region.Route{Region: r, Server: fmt.Sprint("server", s.startCode), StartCode: s.startCode, Epoch: s.next()}}
}

func (s *server) open(r region.Region, predecessors ...region.Region) placed {
	s.t.Helper()
	p := s.assign(r)
	s.must(s.owner.Open(s.ctx, p.route, predecessors...))
	return p
}

func (p placed) close(reason member.Reason) {
	p.t.Helper()
	p.must(p.owner.Close(p.ctx, p.route, reason))
}

func (p placed) move(to *server) placed {
	p.close(member.Moving)
	return to.open(p.route.Region)
}

func (p placed) daughters(key string) (left, right region.Region) {
	return p.region(p.route.Table, p.route.Start, key), p.region(p.route.Table, key, p.route.End)
}

func (p placed) split(key string, to *server) (left, right placed) {
	p.close(member.Retiring)
	l, r := p.daughters(key)
	return p.open(l, p.route.Region), to.open(r, p.route.Region)
}

func (p placed) merge(right placed) placed {
	p.close(member.Retiring)
	right.close(member.Retiring)
	return p.open(p.region(p.route.Table, p.route.Start, right.route.End), p.route.Region, right.route.Region)
}

func (p placed) target() *wire.Target { return rpc.Target(p.route, p.route.Start) }

func (p placed) checkpoint() {
	p.t.Helper()
	_, err := p.rows.Service().Checkpoint(p.ctx, p.target())
	p.must(err)
}

func (c *cluster) requestID() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, c.next()), c.counter*0x9E3779B97F4A7C15)
}

func put(key, value string) *wire.Mutation {
	return &wire.Mutation{Key: []byte(key), Columns: []*wire.Column{{Name: "v", Value: []byte(value)}}}
}

func (p placed) send(request *wire.WriteRequest) ([]*wire.WriteResponse_Result, error) {
	request.Target = p.target()
	reply, err := p.rows.Service().Write(p.ctx, request)
	return reply.GetResults(), err
}

func (p placed) try(mutations ...*wire.Mutation) error {
	_, err := p.send(&wire.WriteRequest{RequestId: p.requestID(), Mutations: mutations})
	return err
}

func (p placed) write(id []byte, mutations ...*wire.Mutation) []*wire.WriteResponse_Result {
	p.t.Helper()
	results, err := p.send(&wire.WriteRequest{RequestId: id, Mutations: mutations})
	p.must(err)
	return results
}

func (p placed) put(key, value string) {
	p.t.Helper()
	p.must(rpc.Error(p.write(p.requestID(), put(key, value))[0].GetError()))
}

func numbered(i int) string { return fmt.Sprintf("k%07d", i) }

// fill writes the numbered rows [from, to), each with a value of so many bytes.
func (p placed) fill(from, to, bytes int) {
	p.t.Helper()
	for from < to {
		var batch []*wire.Mutation
		for ; from < to && len(batch) < 1000; from++ {
			batch = append(batch, put(numbered(from), strings.Repeat("x", bytes)))
		}
		p.write(p.requestID(), batch...)
	}
}

func (p placed) get(key string) (*wire.Row, error) {
	return p.rows.Service().Get(p.ctx, &wire.GetRequest{Target: rpc.Target(p.route, key)})
}

func (p placed) expect(key, value string) {
	p.t.Helper()
	row, err := p.get(key)
	p.must(err)
	if got := string(row.GetColumns()[0].GetValue()); got != value {
		p.t.Fatalf("row %s holds %.40q; want %.40q", key, got, value)
	}
}

// scan reads every page of a scan.
func (p placed) scan(keys region.Range, reverse bool, limit int) (rows []*wire.Row) {
	p.t.Helper()
	for {
		reply, err := p.rows.Service().Scan(p.ctx, &wire.ScanRequest{Target: p.target(), Range: rpc.WireRange(keys), Reverse: reverse, Limit: uint32(limit)})
		p.must(err)
		rows = append(rows, reply.GetRows()...)
		switch resume := string(reply.GetResume()); {
		case resume == "":
			return rows
		case reverse:
			keys.End = resume
		default:
			keys.Start = resume
		}
	}
}

func (p placed) expectRows(n int) {
	p.t.Helper()
	if got := len(p.scan(region.Range{}, false, 0)); got != n {
		p.t.Fatalf("region %s has %d rows; want %d", p.route.Name(), got, n)
	}
}

// list returns the names of a region's files that begin with prefix.
func (c *cluster) list(r region.Region, prefix string) (names []string) {
	dir := "shards/" + r.UID + "/" + r.Hash()
	all, err := c.files.List(c.ctx, dir)
	c.must(err)
	for _, name := range all {
		if strings.HasPrefix(name, prefix) {
			names = append(names, dir+"/"+name)
		}
	}
	return names
}
