package rowstore

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestAnIdleRegionCostsNothingAndReadingItMakesNoFile(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		var calls atomic.Int64
		s := c.startWatched(func(store.Call) error { calls.Add(1); return nil })
		p := s.open(c.region("t", "", ""))
		if calls.Load() != 0 {
			t.Errorf("Open made %d calls to the store", calls.Load())
		}
		_, err := p.get("a")
		c.refused(err, region.ErrNoRow, "no row a")
		afterFirstRead := calls.Load()
		p.expectRows(0)
		p.checkpoint()
		c.must(p.try())
		if got, err := s.rows.Service().Inspect(c.ctx, p.target()); got.GetState() != "idle" {
			t.Errorf("Inspect: %v, %v", got, err)
		}
		if size, err := s.rows.Measure(c.ctx, p.route); err != nil || size != (member.Size{}) {
			t.Errorf("Measure: %v, %v", size, err)
		}
		if calls.Load() != afterFirstRead {
			t.Errorf("later reads asked the store again")
		}
		target := c.start()
		c.must(target.rows.Prepare(c.ctx, p.route, false))
		if n := s.rows.Usage().Regions + target.rows.Usage().Followers; n != 0 {
			t.Errorf("%d regions are held in memory", n)
		}
		p = p.move(target)
		if files, err := c.files.List(c.ctx, ""); len(files) > 0 || err != nil {
			t.Errorf("the store holds %q, %v", files, err)
		}
		p.expectRows(0)
		p.put("a", "1")
		p.expect("a", "1")
	})
}

func TestAWriteAfterTheCheckpointForASplitReachesTheDaughters(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		parent := a.open(c.region("t", "", ""))
		parent.put("a", "early")
		c.must(a.rows.Prepare(c.ctx, parent.route, true))
		parent.put("z", "late")
		left, right := parent.split("m", b)
		left.expect("a", "early")
		right.expect("z", "late")
	})
}

// The owner is cut off at every call to the store that its retirement makes, and after the last.
func TestDaughtersOpenWholeWheneverTheParentsOwnerDies(t *testing.T) {
	for step, finished := int64(0), false; !finished; step++ {
		simulate(t, func(t *testing.T, c *cluster) {
			var left atomic.Int64
			left.Store(1 << 30)
			a := c.startWatched(func(store.Call) error {
				if left.Add(-1) < 0 {
					return errors.New("killed")
				}
				return nil
			})
			parent := a.open(c.region("t", "", ""))
			parent.put("a", "1")
			parent.checkpoint()
			parent.put("z", "2")
			left.Store(step)
			finished = a.owner.Close(c.ctx, parent.route, member.Retiring) == nil

			l, r := parent.daughters("m")
			b := c.start()
			siblings := []placed{b.assign(l), b.assign(r)}
			if step%2 == 1 {
				siblings[1] = c.start().assign(r)
			}
			var opening sync.WaitGroup
			for _, p := range siblings {
				opening.Go(func() {
					if err := p.owner.Open(c.ctx, p.route, parent.route.Region); err != nil {
						t.Errorf("step %d: %v", step, err)
					}
				})
			}
			opening.Wait()
			siblings[0].expect("a", "1")
			siblings[1].expect("z", "2")
		})
	}
}

func TestOpeningASuccessorAgainKeepsItsWritesAfterItsParentIsSwept(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a := c.start()
		parent := a.open(c.region("t", "", ""))
		parent.put("a", "old")
		parent.put("z", "old")
		left, right := parent.split("m", a)
		for range 3 { // until no image names the parent's chunks
			left.put("a", "new")
			right.put("z", "new")
			left.checkpoint()
			right.checkpoint()
		}
		finished, err := shard.NewSweep(c.files).Shard(c.ctx, parent.route.Region, []region.Region{left.route.Region, right.route.Region}, false)
		if !finished || err != nil {
			t.Fatalf("Sweep: %v, %v", finished, err)
		}
		c.start().open(left.route.Region, parent.route.Region).expect("a", "new")
	})
}

func TestADaughterRewritesNothingThatHerIdleSiblingNeeds(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		a := c.start()
		parent := a.open(c.region("t", "", ""))
		parent.fill(0, 20, 10) // one chunk, which both will share
		parent.checkpoint()
		left, right := parent.split(numbered(10), a)
		for range 4 {
			left.fill(0, 10, 20)
			left.checkpoint()
		}
		_, err := shard.NewSweep(c.files).Shard(c.ctx, parent.route.Region, []region.Region{left.route.Region, right.route.Region}, false)
		c.must(err)
		right.move(c.start()).expectRows(10)
	})
}

func TestARegionNeverListsAChunkOfAShardThatItDoesNotOverlap(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		s := c.start()
		first, second := s.open(c.region("t", "", "m")), s.open(c.region("t", "m", ""))
		first.fill(0, 100, 1)
		first.checkpoint()
		merged := first.merge(second)
		merged.put("z", "1")
		left, right := merged.split("m", s)
		for range 3 { // until she has folded the first region's requests into her own
			left.fill(0, 100, 1)
			left.checkpoint()
		}
		_, err := shard.NewSweep(c.files).Shard(c.ctx, first.route.Region, []region.Region{left.route.Region}, false)
		c.must(err)
		right.move(c.start()).expect("z", "1")
	})
}

func TestPredecessorsThatOverlapOrLeaveAGapAreRefused(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		s := c.start()
		parent := s.open(c.region("t", "", ""))
		left, right := parent.split("m", s)
		left.close(member.Retiring)
		right.close(member.Retiring)
		l, r := left.route.Region, right.route.Region
		for _, predecessors := range [][]region.Region{{l}, {r}, {parent.route.Region, r}, {l, r, r}} {
			c.refused(s.owner.Open(c.ctx, s.assign(c.region("t", "", "")).route, predecessors...), region.ErrInvalid, "once")
		}
	})
}

func TestAnOwnerCutOffBeforeItsFirstWriteAcknowledgesNothing(t *testing.T) {
	for name, meanwhile := range map[string]func(c *cluster, p placed){
		"dropped":  func(c *cluster, p placed) { c.must(shard.Drop(c.ctx, c.files, p.route.UID, c.next(), inDoubt)) },
		"replaced": func(c *cluster, p placed) { c.start().open(p.route.Region).expectRows(0) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, c *cluster) {
				p := c.start().open(c.region("t", "", ""))
				c.must(shard.DeclareDead(c.ctx, c.files, p.startCode))
				meanwhile(c, p)
				c.refused(p.try(put("a", "1")), region.ErrStaleRoute, p.route.Name())
				c.start().open(p.route.Region).expectNoRow("a")
			})
		})
	}
}

// expectNoRow accepts a refusal too, since a dropped region cannot be opened.
func (p placed) expectNoRow(key string) {
	p.t.Helper()
	if row, err := p.get(key); !errors.Is(err, region.ErrNoRow) && !errors.Is(err, region.ErrStaleRoute) {
		p.t.Fatalf("got %v, %v; want no row", row, err)
	}
}

func TestAFencedOwnerRefusesEverythingAsStale(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		old := c.start().open(c.region("t", "", ""))
		old.put("a", "1")
		c.start().open(old.route.Region).put("a", "2")
		c.refused(old.try(put("a", "3")), region.ErrUnknownOutcome, "claimed")
		c.refused(old.try(put("a", "3")), region.ErrStaleRoute, "no longer")
		_, err := old.get("a")
		c.refused(err, region.ErrStaleRoute, "no longer")
	})
}

func TestAfterAFailedSyncTheRegionIsReadFromTheStoreBeforeItAnswers(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		var loseReply atomic.Bool
		p := c.startWatched(func(call store.Call) error {
			if call.Op == "sync" && call.Done && loseReply.Swap(false) {
				return errors.New("input/output error")
			}
			return nil
		}).open(c.region("t", "", ""))
		p.put("a", "1")
		loseReply.Store(true)
		request := &wire.WriteRequest{RequestId: c.requestID(), Mutations: []*wire.Mutation{put("a", "2")}}
		_, err := p.send(request)
		c.refused(err, region.ErrUnknownOutcome, "input/output")
		p.expect("a", "2")
		if results, err := p.send(request); err != nil || results[0].GetVersion() != 2 {
			t.Errorf("the retry got %v, %v; want version 2", results, err)
		}
	})
}

func TestDamageStopsOneRegionUntilTheFileIsRestored(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		a, b := c.start(), c.start()
		parent := a.open(c.region("t", "", "x"))
		sound := a.open(c.region("t", "x", ""))
		sound.put("x", "1")
		parent.put("a", "1")
		hurt, _ := parent.split("m", a)
		name := c.list(parent.route.Region, "chunk")[0]
		good, err := c.files.Get(c.ctx, name)
		c.must(err)
		replace := func(data []byte) { c.must(errors.Join(c.files.Delete(c.ctx, name), c.files.Create(c.ctx, name, data))) }
		replace(append([]byte{^good[0]}, good[1:]...))

		hurt, sound = hurt.move(b), sound.move(b)
		_, err = hurt.get("a")
		c.refused(err, region.ErrDamaged, name)
		c.refused(hurt.try(put("a", "2")), region.ErrDamaged, name)
		if got, err := b.rows.Service().Inspect(c.ctx, hurt.target()); got.GetState() != "damaged" || !strings.Contains(got.GetReason(), name) {
			t.Errorf("Inspect: %v, %v", got, err)
		}
		sound.expect("x", "1")

		replace(good)
		time.Sleep(2 * time.Second)
		hurt.expect("a", "1")
	})
}

// traffic counts what a server moves to and from the store.
type traffic struct {
	mu    sync.Mutex
	calls []store.Call
}

func (tr *traffic) note(call store.Call) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if !call.Done {
		tr.calls = append(tr.calls, call)
	}
	return nil
}

// take returns the calls since the last take, and how many of them moved a chunk.
func (tr *traffic) take() (calls, chunks int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	calls = len(tr.calls)
	chunks = len(slices.DeleteFunc(tr.calls, func(c store.Call) bool { return !strings.Contains(c.Name, "/chunk.") || c.Op == "delete" }))
	tr.calls = nil
	return calls, chunks
}

func TestThePauseOfASplitOrAMoveDoesNotGrowWithTheRegion(t *testing.T) {
	pause := func(rows int) (counts [4]int) {
		simulate(t, func(_ *testing.T, c *cluster) {
			var tr traffic
			a, b := c.startWatched(tr.note), c.startWatched(tr.note)
			p := a.open(c.region("t", "", ""))
			p.fill(0, rows, 100)
			p.checkpoint()
			c.must(b.rows.Prepare(c.ctx, p.route, false))
			p.put("a", "1")
			tr.take()
			p = p.move(b)
			p.put("a", "2")
			counts[0], counts[1] = tr.take()

			c.must(b.rows.Prepare(c.ctx, p.route, true))
			p.put("a", "3")
			tr.take()
			left, right := p.split(numbered(rows/2), b)
			left.put("a", "4")
			right.put("z", "4")
			counts[2], counts[3] = tr.take()
		})
		return counts
	}
	// A move touches no chunk. A split writes one of rows and one of requests, and they stay in the cache.
	if small, large := pause(100), pause(6400); small != large || small[1] != 0 || small[3] != 2 {
		t.Errorf("calls and chunks of a move, then of a split: %v for a small region, %v for a large one", small, large)
	}
}

func TestWhatTheOwnerWritesWhileAMoveIsPreparedIsNotLeftForThePause(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		p := c.start().open(c.region("t", "", ""))
		var loads atomic.Int64
		write := func() {
			p.put("a", strings.Repeat("x", int(loads.Load())))
			p.checkpoint()
		}
		write()
		var tr traffic
		target := c.startWatched(func(call store.Call) error {
			if call.Op == "get" && call.Done && strings.Contains(call.Name, "/image.") && loads.Add(1) <= 3 {
				write()
			}
			return tr.note(call)
		})
		c.must(target.rows.Prepare(c.ctx, p.route, false))
		tr.take()
		p.move(target).expect("a", "xxx")
		if _, chunks := tr.take(); chunks > 0 {
			t.Errorf("%d chunks were fetched in the pause", chunks)
		}
	})
}

func TestACheckpointWritesOnlyWhatChanged(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		var tr traffic
		var reads atomic.Int64
		p := c.startWatched(func(call store.Call) error {
			if call.Op != "get" {
				return tr.note(call)
			} else if !call.Done && strings.Contains(call.Name, "/chunk.") {
				reads.Add(1)
			}
			return nil
		}).open(c.region("t", "", ""))
		p.fill(0, 3000, 100)
		p.checkpoint()
		_, first := tr.take()
		p.put(numbered(1500), "changed")
		p.checkpoint()
		if _, second := tr.take(); first < 20 || second != 2 {
			t.Errorf("the first checkpoint wrote %d chunks and the second %d; want one of rows and one of requests", first, second)
		}
		p.put(numbered(1500), "changed again")
		if p.checkpoint(); reads.Load() != int64(first+2) {
			t.Errorf("%d chunks were read back; want each of the %d of the first two checkpoints once", reads.Load(), first+2)
		}
	})
}

func TestTheMemoryBudgetForcesCheckpointsAndClosingFreesEverything(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.config.MemoryBytes = 100 << 10
		s := c.start()
		parent := s.open(c.region("t", "", ""))
		parent.fill(0, 500, 400)
		left, right := parent.split(numbered(250), s)
		time.Sleep(time.Second)
		if used := s.rows.Usage().MemoryBytes; used > c.config.MemoryBytes {
			t.Errorf("%d bytes are in memory", used)
		}
		left.expectRows(250)
		left.close(member.Dropped)
		right.close(member.Lost)
		time.Sleep(30*time.Second + 2*time.Second)
		if used, chunks := s.rows.Usage().MemoryBytes, s.rows.Usage().Chunks; used != 0 || chunks != 0 {
			t.Errorf("%d bytes and %d chunks are left", used, chunks)
		}
	})
}

func TestWritesAreRefusedWhileCheckpointsCannotKeepUp(t *testing.T) {
	simulate(t, func(_ *testing.T, c *cluster) {
		c.config.MemoryBytes = 10 << 10
		var full atomic.Bool
		full.Store(true)
		p := c.startWatched(func(call store.Call) error {
			if full.Load() && strings.Contains(call.Name, "/chunk.") {
				return errors.New("no space left")
			}
			return nil
		}).open(c.region("t", "", ""))
		p.fill(0, 100, 1000)
		c.refused(p.try(put("a", "1")), region.ErrUnavailable, "overloaded")
		full.Store(false)
		time.Sleep(time.Second)
		p.put("a", "1")
	})
}

func TestARegionLoadedForAMoveThatNeverComesIsLetGo(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		p, target := c.start().open(c.region("t", "", "")), c.start()
		p.put("a", "1")
		p.checkpoint()
		c.must(target.rows.Prepare(c.ctx, p.route, false))
		loaded := target.rows.Usage().Chunks
		time.Sleep(3 * time.Minute)
		if left := target.rows.Usage().Chunks; loaded == 0 || left != 0 {
			t.Errorf("%d chunks were loaded, and %d are left", loaded, left)
		}
	})
}

// inDoubt says of any region that an owner may not have confirmed its close.
func inDoubt(region.Region) bool { return false }
