package rows

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// A testState is a state that a test writes and checkpoints by hand, with no shard.
type testState struct {
	*State
	t      *testing.T
	chunks int
}

func newTestState(t *testing.T) *testState {
	e := newTestEngine()
	e.bounds.ChunkBytes, e.bounds.Layers = 16<<10, 4
	t.Cleanup(func() { _ = e.cache.Close() }) // One in memory cannot fail to.
	return &testState{State: e.NewState(region.Region{Table: "t"}), t: t}
}

// write puts rows, or with no value deletes them.
func (s *testState) write(value string, keys ...string) {
	var batch Batch
	for _, key := range keys {
		if value == "" {
			batch.Delete(key)
		} else {
			batch.Replace(key, Column{Name: "v", Value: value})
		}
	}
	if result, err := s.Apply(opWrite, header{}.encode(&batch)); err != nil || result.Refused != nil {
		s.t.Fatal(err, result.Refused)
	}
}

// finish ends a checkpoint. A quick one merges no layers, so it keeps every tombstone that hides a row.
func (s *testState) finish(c shard.Snapshot, quick, commit bool) shard.Image {
	contents, err := c.Write(s.t.Context(), func(_ context.Context, data []byte) (shard.Chunk, error) {
		s.chunks++
		return shard.Chunk{Name: fmt.Sprint(s.chunks), Bytes: int64(len(data))}, nil
	}, quick)
	if err != nil {
		s.t.Fatal(err)
	}
	c.Done(commit)
	return shard.Image{Contents: contents}
}

func numbered(from, count int) (keys []string) {
	for i := range count {
		keys = append(keys, fmt.Sprintf("k%07d", from+i))
	}
	return keys
}

// A modelView is a view, and the rows that it must show.
type modelView struct {
	*View
	rows map[string]string
}

const modelKeys = 500

func (m modelView) checkAScan(random *rand.Rand) error {
	var keys region.Range
	if random.IntN(2) == 0 {
		keys.Start = numbered(random.IntN(modelKeys), 1)[0]
	}
	if random.IntN(2) == 0 {
		keys.End = numbered(random.IntN(modelKeys), 1)[0]
	}
	reverse, limit := random.IntN(2) == 0, 1+random.IntN(2)*modelKeys
	var got, want []string
	for _, key := range slices.Sorted(maps.Keys(m.rows)) {
		if keys.Contains(key) {
			want = append(want, key+"="+m.rows[key])
		}
	}
	if reverse {
		slices.Reverse(want)
	}
	err := m.Scan(keys, reverse, func(row Row) bool {
		got = append(got, row.Key+"="+row.Value())
		return len(got) < limit
	})
	if want = want[:min(limit, len(want))]; err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%v in reverse=%v has %v; want %v", keys, reverse, got, want)
	}
	return err
}

func TestEveryViewScansItsOwnRowsWhateverOthersHaveFoundEmpty(t *testing.T) {
	for seed := range uint64(40) {
		random, s, rows := rand.New(rand.NewPCG(seed, 0)), newTestState(t), map[string]string{}
		latest := func() modelView { return modelView{s.View(), maps.Clone(rows)} }
		put := func(value string, keys []string) {
			s.write(value, keys...)
			for _, key := range keys {
				if rows[key] = value; value == "" {
					delete(rows, key)
				}
			}
		}
		put("first", numbered(0, modelKeys))
		held := []modelView{latest()}
		running, atRunning := s.Snapshot(), latest()
		var image shard.Image
		var atImage modelView // It is never released, so the image's chunks stay in the cache.
		for step := range 300 {
			var err error
			switch from, n := random.IntN(modelKeys), random.IntN(40); {
			case n < 6:
				put("", numbered(from, random.IntN(200)))
			case n < 7:
				put(fmt.Sprint(step), numbered(from, random.IntN(200)))
			case n < 12:
				put(fmt.Sprint(step), numbered(from, 1))
			case n < 15:
				held = append(held[max(len(held)-3, 0):], latest())
			case n < 17:
				commit := random.IntN(5) > 0
				if made := s.finish(running, random.IntN(3) > 0, commit); commit {
					image, atImage = made, modelView{s.View(), atRunning.rows}
				}
				running, atRunning = s.Snapshot(), latest()
			case n < 18 && atImage.View != nil:
				running.Done(false)
				err = s.Load(t.Context(), image)
				rows = maps.Clone(atImage.rows)
				running, atRunning = s.Snapshot(), latest()
			case n < 28:
				err = held[random.IntN(len(held))].checkAScan(random)
			default:
				err = modelView{s.View(), rows}.checkAScan(random)
			}
			if err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
	}
}

func TestScansLearnGapsBesideTheWriter(t *testing.T) {
	const keys = 2000
	s, random := newTestState(t), rand.New(rand.NewPCG(1, 0))
	s.write("first", numbered(0, keys)...)
	writing, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for reader := range 3 {
		readers.Go(func() {
			for writing.Err() == nil {
				v, rows := s.View(), int64(0)
				if err := v.Scan(region.Range{}, reader == 0, func(Row) bool { rows++; return true }); err != nil || rows != v.size.Rows {
					t.Errorf("a scan has %d rows of %d, and %v", rows, v.size.Rows, err)
					stop()
				}
				v.Release()
			}
		})
	}
	for step := range 1000 {
		s.write("", numbered(random.IntN(keys), 100)...)
		s.write("again", numbered(random.IntN(keys), 1)...)
		if step%200 == 0 {
			s.finish(s.Snapshot(), true, true)
		}
	}
}

// A drain takes the rows off the heads of some queues in one region.
type drain struct {
	name          string
	queues, batch int
	checkpoints   int
	priority      bool // Rows are pushed into what has been drained.
	stale         bool // Another write comes between taking a view and scanning it.
}

// steps returns how many records the drain's scans step on.
func (d drain) steps(t *testing.T, entries int, reverse bool) (steps int) {
	s, random := newTestState(t), rand.New(rand.NewPCG(1, 0))
	key := func(queue, i int) string {
		if reverse {
			i = entries - i
		}
		return fmt.Sprintf("%03d/%07d", queue, i)
	}
	for queue := range d.queues {
		for i := range entries {
			s.write("job", key(queue, i))
		}
	}
	if d.checkpoints > 0 {
		s.finish(s.Snapshot(), true, true)
	}
	running := s.Snapshot()
	for round, more := 1, true; more; round++ {
		more = false
		for queue := range d.queues {
			v := s.View()
			if d.stale {
				s.write("noise", "other")
			}
			var heads []string
			err := v.records(region.Prefix(fmt.Sprintf("%03d/", queue)), reverse, func(r chunk.Record) bool {
				if steps++; r.Value != "" {
					heads = append(heads, r.Key)
				}
				return len(heads) < d.batch
			})
			if v.Release(); err != nil {
				t.Fatal(err)
			}
			s.write("", heads...)
			if more = more || len(heads) > 0; d.priority && round%4 == 0 && round < entries {
				s.write("urgent", key(queue, random.IntN(round/2))+"+")
			}
		}
		if d.checkpoints > 0 && round%(entries/d.batch/d.checkpoints) == 0 {
			s.finish(running, true, true)
			running = s.Snapshot()
		}
	}
	return steps
}

func TestAScanPaysForTombstonesOnce(t *testing.T) {
	for _, d := range []drain{
		{name: "in the memtable", queues: 1, batch: 1},
		{name: "in layers", queues: 1, batch: 1, checkpoints: 5},
		{name: "in batches", queues: 1, batch: 50, checkpoints: 5},
		{name: "several queues", queues: 3, batch: 2, checkpoints: 2},
		{name: "a priority queue", queues: 1, batch: 1, checkpoints: 2, priority: true},
		{name: "in a busy region", queues: 1, batch: 1, checkpoints: 2, stale: true},
	} {
		for _, reverse := range []bool{false, true} {
			if small, large := d.steps(t, 1000, reverse), d.steps(t, 10_000, reverse); large > 12*small {
				t.Errorf("%s, reverse=%v: ten times the rows take %d steps against %d", d.name, reverse, large, small)
			}
		}
	}
}

func TestAnOldViewPaysForItsTombstonesOnce(t *testing.T) {
	s := newTestState(t)
	s.write("job", numbered(0, 1000)...)
	s.write("", numbered(0, 1000)...)
	old := s.View()
	s.finish(s.Snapshot(), false, true)
	s.write("job", numbered(0, 1000)...)
	for _, most := range []int{1000, stepsForASeek + 1000%stepsForASeek} {
		steps := 0
		if err := old.records(region.Range{}, false, func(chunk.Record) bool { steps++; return true }); err != nil || steps > most {
			t.Errorf("a scan takes %d steps, and has %v; want at most %d", steps, err, most)
		}
	}
}
