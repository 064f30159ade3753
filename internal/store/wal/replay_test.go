package wal_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/wal"
	"github.com/rootmeta/rootmeta/region"
)

// endingAt returns a view whose calls all fail from a step on. Each sync takes a while, so that commits are shared.
func endingAt(m *store.Memory, step int) (view *store.Memory, ended func() bool) {
	var steps atomic.Int64
	return m.View(func(c store.Call) error {
		if c.Op == "sync" {
			time.Sleep(time.Millisecond)
		}
		if steps.Add(1) > int64(step) {
			return errInjected
		}
		return nil
	}), func() bool { return steps.Load() > int64(step) }
}

// fill appends to each file from a goroutine of its own, in two bursts with a retirement between and one after.
// It returns the bytes that were acknowledged.
func fill(ctx context.Context, disk store.Disk, names []string, seed uint64) [][]byte {
	acknowledged := make([][]byte, len(names))
	s, err := wal.Open(ctx, disk)
	if err != nil {
		return acknowledged
	}
	defer s.Close()
	var writers sync.WaitGroup
	for i, name := range names {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			for n := range 4 {
				if n == 2 {
					time.Sleep(atRest)
				}
				size := 1 + random.IntN(100)
				if random.IntN(16) == 0 {
					size = 40 << 10 // It syncs its own file.
				}
				data := bytes.Repeat([]byte{byte(1 + random.IntN(255))}, size)
				if s.WriteAt(ctx, name, int64(len(acknowledged[i])), data, random.IntN(200)) != nil {
					return
				}
				acknowledged[i] = append(acknowledged[i], data...)
			}
		})
	}
	writers.Wait()
	return acknowledged
}

func TestEveryAcknowledgedWriteOutlastsALossOfPowerAtAnyStep(t *testing.T) {
	names := strings.Split("cdefgh", "")
	for seed := range uint64(4) {
		var replays int
		for step, more := 0, true; more && !t.Failed(); step++ {
			inMemory(t, func(t *testing.T, m *store.Memory) {
				createEmpty(t, m, names...)
				random := rand.New(rand.NewPCG(seed, uint64(step)))
				view, ended := endingAt(m, step)
				acknowledged := fill(t.Context(), view, names, seed)
				more = ended()
				// An odd seed's process is only killed. Then each replay gets further before the power fails.
				if seed%2 == 0 {
					m.Tear(random)
				}
				for step, cut := random.IntN(30), true; cut; step += 1 + random.IntN(8) {
					view, ended := endingAt(m, step)
					err := reopen(t.Context(), view)
					if cut = ended(); !cut {
						storetest.Must(t, err)
					} else if step > 8 {
						replays++
					}
					m.Tear(random)
				}
				logs(t, m, 0)
				for i, name := range names {
					if !bytes.HasPrefix(read(t, m, name), acknowledged[i]) {
						t.Fatalf("seed %d, step %d: %s has lost some of its %d bytes", seed, step, name, len(acknowledged[i]))
					}
				}
			})
		}
		if replays == 0 && !t.Failed() {
			t.Errorf("with seed %d no replay lost power", seed)
		}
	}
}

func TestALateReplayNeitherBringsAFileBackNorWipesLaterWrites(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk store.Disk) {
		first, second := start(t, disk), start(t, disk)
		first.write("a", 0, "early")
		first.write("b", 0, "deleted")
		first.kill()
		second.write("a", 5, " and late, where the padding was")
		storetest.Must(t, second.Delete(t.Context(), "b"))
		storetest.Must(t, second.Close())
		logs(t, disk, 1)
		storetest.Must(t, reopen(t.Context(), disk))
		holds(t, disk, "a", "early and late, where the padding was")
		storetest.Lists(t, disk, "", "a")
	})
}

func TestAnOpenerReplaysTheLogsOfTheDeadAndLeavesThoseOfTheLiving(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk store.Disk) {
		living, dead := start(t, disk), start(t, disk)
		living.write("a", 0, "living")
		want := logs(t, disk, 1)
		dead.write("b", 0, "dead")
		dead.kill()
		logs(t, disk, 2)
		storetest.Must(t, disk.WriteAt(t.Context(), "b", 0, make([]byte, 4), 0)) // as in a snapshot of the disk
		storetest.Must(t, reopen(t.Context(), disk))
		if got := logs(t, disk, 1); !slices.Equal(got, want) {
			t.Errorf("%v is left, want %v", got, want)
		}
		holds(t, disk, "b", "dead")
	})
}

// A slowDisk takes a second over each write.
type slowDisk struct{ store.Disk }

func (d slowDisk) WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	time.Sleep(time.Second)
	return d.Disk.WriteAt(ctx, name, offset, data, padBytes)
}

func (d slowDisk) WriteUnsynced(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	time.Sleep(time.Second)
	return d.Disk.WriteUnsynced(ctx, name, offset, data, padBytes)
}

func TestOpenersWaitForAReplay(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk store.Disk) {
		p := start(t, disk)
		p.write("a", 0, "one")
		p.kill()
		storetest.Must(t, disk.WriteAt(t.Context(), "a", 0, make([]byte, 3), 0)) // as in a snapshot of the disk
		first := make(chan error, 1)
		go func() { first <- reopen(t.Context(), slowDisk{disk}) }()
		defer func() { storetest.Must(t, <-first) }()
		synctest.Wait()

		brief, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		storetest.Is(t, reopen(brief, disk), context.DeadlineExceeded)
		storetest.Must(t, reopen(t.Context(), disk))
		holds(t, disk, "a", "one")
	})
}

func TestAProcessWhoseNewLogIsTakenForAbandonedBeginsAnother(t *testing.T) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		var struck atomic.Bool
		p := start(t, m.View(func(c store.Call) error {
			if c.Op == "create" && c.Done && isLog(c.Name) && !struck.Swap(true) {
				return reopen(t.Context(), m)
			}
			return nil
		}))
		p.write("a", 0, "one")
		p.kill()
		m.Crash()
		storetest.Must(t, reopen(t.Context(), m))
		holds(t, m, "a", "one")
	})
}

// withThreeCommits makes a log of three commits, to the files 0, 1 and 2, and gives a test where each ends. The test may
// then open disks that have lost power, and hold what it has made of that log.
func withThreeCommits(t *testing.T, test func(name string, log []byte, ends []int, open func([]byte) (*store.Memory, error))) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		createEmpty(t, m, "0", "1", "2")
		p := start(t, m)
		var name string
		var ends []int
		for i := range 3 {
			p.write(fmt.Sprint(i), 0, "written")
			name = logs(t, m, 1)[0]
			ends = append(ends, len(bytes.TrimRight(read(t, m, name), "\x00")))
		}
		test(name, read(t, m, name)[:ends[2]+32], ends, func(log []byte) (*store.Memory, error) {
			after := store.NewMemory()
			createEmpty(t, after, "0", "1", "2")
			storetest.Must(t, after.Create(t.Context(), name, log))
			return after, reopen(t.Context(), after)
		})
	})
}

func TestEveryFlippedBitBeforeTheLastCommitIsDamageThatNamesTheLog(t *testing.T) {
	withThreeCommits(t, func(name string, log []byte, ends []int, open func([]byte) (*store.Memory, error)) {
		for bit := range 8 * ends[1] {
			flipped := slices.Clone(log)
			flipped[bit/8] ^= 1 << (bit % 8)
			m, err := open(flipped)
			at, spared := 0, "1"
			if bit/8 >= ends[0] {
				at, spared = ends[0], "0"
			}
			storetest.Is(t, err, region.ErrDamaged, name, fmt.Sprintf("at byte %d,", at))
			holds(t, m, spared, "written")
			holds(t, m, "2", "written")
			storetest.Is(t, reopen(t.Context(), m), region.ErrDamaged, name)
			storetest.Must(t, m.Delete(t.Context(), name))
			storetest.Must(t, reopen(t.Context(), m))
		}
	})
}

func TestATornTailIsNoDamage(t *testing.T) {
	withThreeCommits(t, func(_ string, log []byte, ends []int, open func([]byte) (*store.Memory, error)) {
		for at := ends[1]; at < ends[2]; at++ {
			headless, tailless := slices.Clone(log), slices.Clone(log)
			clear(headless[ends[1] : at+1])
			clear(tailless[at:])
			for _, torn := range [][]byte{log[:at], headless, tailless} {
				m, err := open(torn)
				storetest.Must(t, err)
				holds(t, m, "0", "written")
				holds(t, m, "1", "written")
				holds(t, m, "2", "")
				logs(t, m, 0)
			}
		}
	})
}
