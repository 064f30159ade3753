package rowstore

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A model is a table as a plain map, beside the real one.
type model struct {
	*cluster
	servers []*server
	regions []placed        // in order
	retired []region.Region // and not yet swept away
	rows    map[string]modelRow
	highest map[string]uint64 // the highest version that each key has had
	sent    []sentWrite
}

type modelRow struct {
	version uint64
	columns map[string]string
}

type sentWrite struct {
	id       []byte
	mutation *wire.Mutation
	result   *wire.WriteResponse_Result
}

var anyKey = rapid.Custom(func(t *rapid.T) string {
	return string(rune('a'+rapid.IntRange(0, 25).Draw(t, "letter"))) + rapid.SampledFrom([]string{"", "\x00", "m", "mm", "\xff"}).Draw(t, "suffix")
})

func TestRowsMatchAPlainMapThroughEveryChangeOfLayout(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "25", "rapid.steps": "50", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		m := &model{cluster: newCluster(t), rows: map[string]modelRow{}, highest: map[string]uint64{}}
		if rapid.Bool().Draw(t, "object store") {
			m.files = store.WithoutAppend(m.files)
		}
		m.config.CheckpointEntries = rapid.SampledFrom([]int{0, 3}).Draw(t, "checkpoint entries")
		m.config.Bounds.Layers = rapid.SampledFrom([]int{3, 2, 5, 1, maxLayers}).Draw(t, "layers")
		m.config.Bounds.ChunkBytes = rapid.SampledFrom([]int64{16 << 10, 1 << 10}).Draw(t, "chunk bytes")
		m.servers = []*server{m.start(), m.start()}
		m.regions = []placed{m.servers[0].open(m.region("t", "", ""))}
		t.Repeat(map[string]func(*rapid.T){
			"write": m.write, "write more": m.write, "write a layer": m.writeLayer, "retry": m.retry,
			"checkpoint": m.checkpoint, "move": m.move, "crash": m.crash, "split": m.split, "merge": m.merge,
			"": m.compare,
		})
	})
}

func (m *model) pick(t *rapid.T) int { return rapid.IntRange(0, len(m.regions)-1).Draw(t, "region") }

func (m *model) server(t *rapid.T) *server { return m.servers[rapid.IntRange(0, 1).Draw(t, "server")] }

func (m *model) holder(key string) int {
	return slices.IndexFunc(m.regions, func(p placed) bool { return p.route.Contains(key) })
}

// write sends one request id to every region that it has keys for.
func (m *model) write(t *rapid.T) {
	id, batches := m.requestID(), make([][]*wire.Mutation, len(m.regions))
	for _, key := range slices.Compact(slices.Sorted(slices.Values(rapid.SliceOfN(anyKey, 1, 30).Draw(t, "keys")))) {
		mutation := &wire.Mutation{Key: []byte(key), Op: wire.Mutation_Op(rapid.IntRange(0, 2).Draw(t, "op"))}
		for _, name := range rapid.SampledFrom([]string{"x", "zy", "xz", "yxz", ""}).Draw(t, "columns") {
			value := strings.Repeat(string(rune('a'+m.next()%26)), rapid.SampledFrom([]int{0, 7, 900, 2500, 9000}).Draw(t, "bytes"))
			mutation.Columns = append(mutation.Columns, &wire.Column{Name: string(name), Value: []byte(value)})
		}
		if off := rapid.Uint64Range(0, 5).Draw(t, "condition"); off >= 4 {
			mutation.IfVersion = new(m.rows[key].version + off - 4)
		}
		batches[m.holder(key)] = append(batches[m.holder(key)], mutation)
	}
	for i, batch := range batches {
		for j, result := range m.regions[i].write(id, batch...) {
			m.apply(t, batch[j], result)
			m.sent = append(m.sent, sentWrite{id, batch[j], result})
		}
	}
}

func (m *model) apply(t *rapid.T, mutation *wire.Mutation, result *wire.WriteResponse_Result) {
	key, want := string(mutation.GetKey()), ""
	old, exists := m.rows[key]
	switch {
	case mutation.IfVersion != nil && mutation.GetIfVersion() != old.version:
		want = "conflict"
	case mutation.GetOp() == wire.Mutation_OP_DELETE && !exists:
		want = "no_row"
	case mutation.GetOp() == wire.Mutation_OP_DELETE:
		delete(m.rows, key)
	default:
		if result.GetVersion() <= m.highest[key] {
			t.Fatalf("row %q got %v after version %d", key, result, m.highest[key])
		}
		row := modelRow{result.GetVersion(), map[string]string{}}
		if mutation.GetOp() == wire.Mutation_OP_PUT {
			maps.Copy(row.columns, old.columns)
		}
		for _, c := range mutation.GetColumns() {
			row.columns[c.GetName()] = string(c.GetValue())
		}
		m.rows[key], m.highest[key] = row, row.version
	}
	if got := result.GetError().GetKind(); got != want {
		t.Fatalf("row %q: got error %q; want %q", key, got, want)
	}
}

func (m *model) retry(t *rapid.T) {
	if len(m.sent) == 0 {
		t.Skip("nothing was sent")
	}
	w := m.sent[rapid.IntRange(0, len(m.sent)-1).Draw(t, "write")]
	if got := m.regions[m.holder(string(w.mutation.GetKey()))].write(w.id, w.mutation)[0]; !proto.Equal(got, w.result) {
		t.Fatalf("a retry got %v; the first try got %v", got, w.result)
	}
}

func (m *model) checkpoint(t *rapid.T) { m.regions[m.pick(t)].checkpoint() }

func (m *model) writeLayer(t *rapid.T) {
	m.write(t)
	for _, p := range m.regions {
		p.checkpoint()
	}
}

func (m *model) prepare(t *rapid.T, p placed, retiring bool, on ...*server) {
	if rapid.Bool().Draw(t, "prepare") {
		for _, s := range on {
			m.must(s.rows.Prepare(m.ctx, p.route, retiring))
		}
		m.write(t)
	}
}

func (m *model) move(t *rapid.T) {
	i, to := m.pick(t), m.server(t)
	m.prepare(t, m.regions[i], false, to)
	m.regions[i] = m.regions[i].move(to)
}

func (m *model) crash(t *rapid.T) {
	n := rapid.IntRange(0, 1).Draw(t, "server")
	dead := m.servers[n]
	m.must(dead.rows.Stop())
	m.servers[n] = m.start()
	for i, p := range m.regions {
		if p.server == dead {
			m.regions[i] = m.server(t).open(p.route.Region)
		}
	}
}

func (m *model) split(t *rapid.T) {
	key, to := anyKey.Draw(t, "key"), m.server(t)
	i := m.holder(key)
	parent := m.regions[i]
	if parent.route.Start == key {
		t.Skip("the boundary is there")
	}
	m.prepare(t, parent, true, parent.server, to)
	left, right := parent.split(key, to)
	m.regions = slices.Replace(m.regions, i, i+1, left, right)
	m.sweep(parent.route.Region)
}

func (m *model) merge(t *rapid.T) {
	i := m.pick(t)
	if i+1 == len(m.regions) {
		t.Skip("no neighbour")
	}
	m.prepare(t, m.regions[i+1], true, m.regions[i+1].server, m.regions[i].server)
	left, right := m.regions[i], m.regions[i+1]
	m.regions = slices.Replace(m.regions, i, i+2, left.merge(right))
	m.sweep(left.route.Region, right.route.Region)
}

// sweep deletes what no live image names, of these regions and of all that retired before.
func (m *model) sweep(retired ...region.Region) {
	m.retired = slices.DeleteFunc(append(m.retired, retired...), func(r region.Region) bool {
		var live []region.Region
		for _, p := range m.regions {
			if !p.route.Intersect(r.Range).Empty() {
				live = append(live, p.route.Region)
			}
		}
		finished, err := shard.NewSweep(m.files).Shard(m.ctx, r, live, false)
		if !errors.Is(err, region.ErrUnavailable) { // A checkpoint in the background puts it off.
			m.must(err)
		}
		return finished
	})
}

func (m *model) compare(t *rapid.T) {
	all := slices.Sorted(maps.Keys(m.rows))
	some := region.Range{Start: anyKey.Draw(t, "from"), End: anyKey.Draw(t, "to")}
	reverse, limit := rapid.Bool().Draw(t, "reverse"), rapid.IntRange(0, 5).Draw(t, "limit")
	within := func(keys region.Range) []string {
		return slices.DeleteFunc(slices.Clone(all), func(key string) bool { return !keys.Contains(key) })
	}
	for _, p := range m.regions {
		for _, keys := range []region.Range{{}, some} {
			got, want := p.scan(keys, reverse, limit), within(keys.Intersect(p.route.Range))
			if reverse {
				slices.Reverse(got)
			}
			if !slices.EqualFunc(got, want, m.matches) {
				t.Fatalf("a scan of %q in %s gave %.3000s; want the rows %q", keys, p.route.Name(), summary(got), want)
			}
		}
		m.compareSize(t, p, within(p.route.Range))
	}
	row, err := m.regions[m.holder(some.Start)].get(some.Start)
	if _, exists := m.rows[some.Start]; !exists {
		m.refused(err, region.ErrNoRow, "no row")
	} else if !m.matches(row, some.Start) {
		t.Fatalf("Get of %q: %.80s, %v", some.Start, fmt.Sprint(row), rpc.WireError(err))
	}
}

func (m *model) matches(row *wire.Row, key string) bool {
	want := m.rows[key]
	return string(row.GetKey()) == key && row.GetVersion() == want.version &&
		slices.EqualFunc(row.GetColumns(), slices.Sorted(maps.Keys(want.columns)), func(c *wire.Column, name string) bool {
			return c.GetName() == name && string(c.GetValue()) == want.columns[name]
		})
}

// compareSize demands exact sizes, and that no key divides the region better than its split key.
func (m *model) compareSize(t *rapid.T, p placed, keys []string) {
	size, err := p.rows.Measure(m.ctx, p.route)
	m.must(err)
	below, total := map[string]int{}, 0
	for _, key := range keys {
		below[key] = total
		total += len(key) + len(protowire.AppendVarint(nil, m.rows[key].version))
		for name, value := range m.rows[key].columns {
			total += protowire.SizeBytes(len(name)) + protowire.SizeBytes(len(value))
		}
	}
	if size.Rows != uint64(len(keys)) || size.Bytes != uint64(total) || (size.SplitKey == "") != (len(keys) < 2) {
		t.Fatalf("%s measures %+v; want %d rows of %d bytes", p.route.Name(), size, len(keys), total)
	}
	skew := func(key string) int { return max(2*below[key]-total, total-2*below[key]) }
	for _, key := range keys {
		if len(keys) > 1 && skew(key) < skew(size.SplitKey) {
			t.Fatalf("%q halves %s better than %q", key, p.route.Name(), size.SplitKey)
		}
	}
}

func summary(rows []*wire.Row) (text string) {
	for _, row := range rows {
		text += fmt.Sprintf("%q@%d ", row.GetKey(), row.GetVersion())
	}
	return text
}
