package savepoint

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A watchedStore lets something happen before each file is written.
type watchedStore struct {
	store.Store
	before func()
}

func (s watchedStore) Create(ctx context.Context, name string, data []byte) error {
	s.before()
	return s.Store.Create(ctx, name, data)
}

// twoTables starts three servers, with the tables a and b. Each has three regions, with a row in each.
func twoTables(t *testing.T) *client.Client {
	n, err := node.StartStandalone(t.Context(), node.Config{Data: t.TempDir(), Listen: "127.0.0.1:0"})
	must(t, err)
	t.Cleanup(n.Crash)
	for _, table := range []string{"a", "b"} {
		must(t, n.Client().Admin().CreateTable(t.Context(), table, client.TableSpec{SplitKeys: []string{"1", "2"}}))
	}
	for i := range 6 {
		must(t, writeInTurn(t.Context(), n.Client(), i))
	}
	return n.Client()
}

// writeInTurn goes round the six regions.
func writeInTurn(ctx context.Context, c *client.Client, i int) error {
	_, err := c.Table([]string{"a", "b"}[i%2]).Put(ctx, fmt.Sprint(i%3, "-", i), map[string]string{"v": ""})
	return err
}

func TestOnlyAConsistentSavepointHasNoWriteWithoutThoseBefore(t *testing.T) {
	c := twoTables(t)
	var next atomic.Int64
	next.Store(6)
	writing, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for writeInTurn(writing, c, int(next.Load())) == nil {
			next.Add(1)
		}
	})
	// gaps saves both tables, with writes between any two files, and counts those that are missing before the last.
	gaps := func(consistent bool, meanwhile func()) int {
		contents, err := Select(t.Context(), c, nil)
		must(t, err)
		contents.Consistent = consistent
		var once sync.Once
		m, err := Create(t.Context(), c, contents, watchedStore{store.NewMemory(), func() {
			once.Do(meanwhile)
			for goal, giveUp := next.Load()+12, time.Now().Add(time.Minute); next.Load() < goal && time.Now().Before(giveUp); {
				time.Sleep(time.Millisecond)
			}
		}}, nil)
		must(t, err)
		rows, last := 0, 0
		for turn := range 6 { // A region's nth row is known, so the counts tell which writes are there.
			n := 0
			for _, chunk := range m.Tables[turn%2].Regions[turn%3].Chunks {
				n += int(chunk.Rows)
			}
			rows, last = rows+n, max(last, turn+6*(n-1))
		}
		return last + 1 - rows
	}
	if gaps(false, func() {}) == 0 {
		t.Error("an ordinary savepoint has no gap, so this test shows nothing")
	}
	for range 5 {
		if n := gaps(true, func() {}); n != 0 {
			t.Errorf("%d writes are missing before the last", n)
		}
	}
	moved := gaps(true, func() {
		var servers []string
		for r := range c.Table("b").Routes(t.Context(), region.Range{}) {
			servers = append(servers, r.Server)
		}
		if change, err := c.Admin().Move(t.Context(), "b", "0", servers[1]); err != nil || !change.Changed {
			t.Errorf("no move: %v", err)
		}
	})
	if moved != 0 {
		t.Errorf("after a move, %d writes are missing before the last", moved)
	}
}

func TestATableThatIsDroppedMeanwhileIsLeftOut(t *testing.T) {
	c := twoTables(t)
	contents, err := Select(t.Context(), c, nil)
	must(t, err)
	m, err := Create(t.Context(), c, contents, watchedStore{store.NewMemory(), sync.OnceFunc(func() {
		if err := c.Admin().DropTable(t.Context(), "a"); err != nil {
			t.Error(err)
		}
	})}, nil)
	if must(t, err); len(m.Tables) != 1 || m.Tables[0].Size().Rows != 3 || len(m.Omitted) != 1 || m.Omitted[0] != (Omission{"a", "it was dropped meanwhile"}) {
		t.Errorf("saved %+v, and left out %+v", m.Tables, m.Omitted)
	}
}

func TestSavepointsAtOnceEachHaveTheirOwnInstant(t *testing.T) {
	c := twoTables(t)
	contents, err := Select(t.Context(), c, nil)
	must(t, err)
	contents.Consistent = true
	rowsOf := func(m *Metadata) uint64 { return m.Tables[0].Size().Rows + m.Tables[1].Size().Rows }
	first, err := Create(t.Context(), c, contents, watchedStore{store.NewMemory(), sync.OnceFunc(func() {
		err := writeInTurn(t.Context(), c, 7)
		second, createErr := Create(t.Context(), c, contents, store.NewMemory(), nil)
		if err != nil || createErr != nil || rowsOf(second) != 7 {
			t.Errorf("the second is %+v: %v, %v", second, err, createErr)
		}
	})}, nil)
	if must(t, err); rowsOf(first) != 6 {
		t.Errorf("the first has %d rows, not 6", rowsOf(first))
	}
}

func TestATableThatIsCreatedBeforeTheCutIsNamed(t *testing.T) {
	c := twoTables(t)
	contents, err := Select(t.Context(), c, nil)
	must(t, err)
	contents.Consistent = true
	must(t, c.Admin().CreateTable(t.Context(), "late", client.TableSpec{}))
	m, err := Create(t.Context(), c, contents, store.NewMemory(), nil)
	if must(t, err); len(m.Tables) != 3 && (len(m.Omitted) != 1 || m.Omitted[0] != Omission{"late", createdMeanwhile}) {
		t.Errorf("saved %d tables, and left out %+v", len(m.Tables), m.Omitted)
	}
}
