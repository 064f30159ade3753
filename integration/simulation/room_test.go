package simulation

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/store"
)

var cycles = flag.Int("cycles", 40, "how many times to split and merge, or move, a region whose files must stay level")

func TestCheckpointsThatKeepFailingLeaveNoPile(t *testing.T) {
	for _, failing := range []string{"image.", "the second chunk", "the second chunk, and deletes"} {
		t.Run(failing, func(t *testing.T) {
			stage(t, node.Config{CheckpointEntries: 2}, client.TableSpec{}, func(s *scene) {
				dir := s.tableDir(table)
				var chunks atomic.Int64
				s.tapStore(func(_ *process, c store.Call) error {
					switch {
					case c.Done || !strings.HasPrefix(c.Name, dir):
					case c.Op == "create" && strings.Contains(c.Name, failing),
						c.Op == "create" && failing != "image." && strings.Contains(c.Name, "chunk.") && chunks.Add(1)%2 == 0,
						c.Op == "delete" && strings.HasSuffix(failing, "deletes") && strings.Contains(c.Name, "chunk."):
						return errors.New("no space left on device")
					}
					return nil
				})
				for i := range 40 {
					s.put("a", fmt.Sprint(i))
					time.Sleep(time.Second)
				}
				if left := s.named(dir, "chunk."); len(left) > 2 || !s.log.said("a checkpoint failed") {
					t.Errorf("%d chunks are left", len(left))
				}
				s.onStore.Store(nil)
				s.did(s.admin.Checkpoint(s.ctx, table))
				s.expectFaults(s.admin.DeepCheck, nil)
			})
		})
	}
}

func TestDeletedRowsGiveTheirRoomBackUnasked(t *testing.T) {
	const rowCount, rowBytes = 400, 10_000
	for name, c := range map[string]struct {
		before    func(*scene)
		keepEvery int
		trickle   bool
	}{
		"from the journal":    {before: func(*scene) {}},
		"from chunks":         {before: func(s *scene) { s.did(s.admin.Checkpoint(s.ctx, table)) }},
		"half of them":        {before: func(s *scene) { s.did(s.admin.Checkpoint(s.ctx, table)) }, keepEvery: 2},
		"while it is written": {before: func(s *scene) { s.did(s.admin.Checkpoint(s.ctx, table)) }, trickle: true},
		"from a long-retired parent": {before: func(s *scene) {
			s.did(s.admin.Split(s.ctx, table, "row0200"))
			time.Sleep(20 * time.Minute)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
				s.fill(rowCount, rowBytes)
				c.before(s)
				var deletes []client.Mutation
				for i := range rowCount {
					if c.keepEvery == 0 || i%c.keepEvery != 0 {
						deletes = append(deletes, client.Mutation{Key: fmt.Sprintf("row%04d", i), Delete: true})
					}
				}
				s.did(s.rows.Write(s.ctx, deletes))
				for range 60 {
					if time.Sleep(time.Second); c.trickle {
						s.put("z", "1")
					}
				}
				if got, most := s.bytesIn(s.tableDir(table)), (rowCount-len(deletes))*rowBytes+100<<10; got > most {
					t.Errorf("%d bytes are left after a minute, want at most %d", got, most)
				}
				s.expectFaults(s.admin.DeepCheck, nil)
			})
		})
	}
}

func TestFilesAndRequestsStayLevelThroughCycles(t *testing.T) {
	for name, cycle := range map[string]func(s *scene, i int){
		"split and merge": func(s *scene, _ int) {
			s.did(s.admin.Split(s.ctx, table, "row0128"))
			s.did(s.admin.Merge(s.ctx, table, "row0128"))
		},
		"move": func(s *scene, i int) { s.did(s.admin.Move(s.ctx, table, "", addresses[2+i%3])) },
		"write and move": func(s *scene, i int) {
			s.put("row0000", "1")
			s.did(s.admin.Move(s.ctx, table, "", addresses[2+i%3]))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
				s.fill(257, 100)
				dir := s.tableDir(table)
				calls := s.countCalls(func(_ *process, c store.Call) bool { return strings.HasPrefix(c.Name, dir) })
				var files, requests [2]int // the most, and the sum, in each half
				for i := range 2 * *cycles {
					cycle(s, i)
					time.Sleep(500 * time.Millisecond)
					half := i / *cycles
					files[half], requests[half] = max(files[half], len(s.files(dir))), requests[half]+int(calls.Swap(0))
				}
				s.t.Logf("in each half of %d cycles: at most %v files, and %d and %d requests a cycle", 2**cycles, files, requests[0] / *cycles, requests[1] / *cycles)
				if files[1] > files[0]+files[0]/4 || requests[1] > requests[0]+requests[0]/4 {
					s.t.Error("they are not level")
				}
				if s.expectFaults(s.admin.DeepCheck, nil); s.countRows() != 257 {
					s.t.Error("rows are lost")
				}
				if s.must(s.admin.DropTable(s.ctx, table)); len(s.files(dir)) > 0 {
					s.t.Errorf("%v outlive the drop", s.named(dir, ""))
				}
			})
		})
	}
}

func TestAFenceStaysAgainstAnOwnerThatNeverConfirmedItsClose(t *testing.T) {
	stageOn(t, true, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.gather(serverA)
		s.did(s.admin.Move(s.ctx, table, "", serverB))
		s.put("a", "1")
		old, dir := s.route(table, "a"), s.tableDir(table)
		var held atomic.Pointer[string]
		s.tapStore(func(p *process, c store.Call) error { // Its next write is on its way for ever.
			if p.address == serverB && c.Op == "create" && strings.HasPrefix(c.Name, dir) {
				held.CompareAndSwap(nil, &c.Name)
				p.kill()
			}
			return nil
		})
		s.put("a", "2")
		s.onStore.Store(nil)
		expectFenced := func(when string) {
			time.Sleep(time.Minute)
			if _, err := s.disk.Get(s.ctx, *held.Load()); err != nil {
				t.Errorf("%s, the write of %v could land: %v", when, old, err)
			}
		}
		for i := range 40 {
			s.put("a", "3")
			s.did(s.admin.Move(s.ctx, table, "", []string{serverA, serverC}[i%2]))
		}
		expectFenced("after moves")
		s.did(s.admin.Split(s.ctx, table, "m"))
		expectFenced("after a split")
		s.must(s.admin.DropTable(s.ctx, table))
		expectFenced("after a drop")
	})
}

func TestTheSweepOfATableThatGrowsAtOneEndIsLinear(t *testing.T) {
	calls := map[int]int64{}
	for _, splits := range []int{20, 80} {
		stageOn(t, true, node.Config{}, client.TableSpec{}, func(s *scene) {
			for i := range splits {
				s.put(fmt.Sprintf("k%04d", i), "1")
				s.did(s.admin.Split(s.ctx, table, fmt.Sprintf("k%04d", i+1)))
			}
			dir := s.tableDir(table)
			counted := s.countCalls(func(p *process, c store.Call) bool { return p.isMaster() && strings.HasPrefix(c.Name, dir) })
			for range 120 {
				s.put("a", "1")
				time.Sleep(time.Second)
			}
			calls[splits] = counted.Load()
		})
	}
	if t.Logf("calls to the store in two minutes, by splits: %v", calls); calls[80] > 5*calls[20] {
		t.Error("four times the splits cost more than five times the calls")
	}
}
