package wal_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/wal"
)

// By then a log has been retired, if it can be.
const atRest = time.Minute

func TestItKeepsThePromisesOfAStore(t *testing.T) {
	storetest.KeepsPromises(t, func(t *testing.T) store.Store { return start(t, directory(t)) })
	onBothDisks(t, func(t *testing.T, disk store.Disk) {
		p := start(t, disk)
		storetest.Is(t, p.try("absent", 0, "x"), fs.ErrNotExist)
		p.write("a", 0, "seen at once")
		holds(t, disk, "a", "seen at once")
	})
}

func TestWritesThatWaitShareASyncAndALoneOneNeedsNoLog(t *testing.T) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		const writers, rounds, syncTakes = 64, 10, time.Millisecond
		var syncs atomic.Int64
		s, err := wal.Open(t.Context(), m.View(func(c store.Call) error {
			if c.Op == "sync" && !c.Done {
				syncs.Add(1)
				time.Sleep(syncTakes)
			}
			return nil
		}))
		storetest.Must(t, err)
		defer s.Close()
		began := time.Now()
		storetest.Must(t, s.WriteAt(t.Context(), "a", 0, []byte("alone"), 0))
		if logs(t, m, 0); time.Since(began) != syncTakes {
			t.Errorf("a lone write took %v", time.Since(began))
		}

		var writing sync.WaitGroup
		for i := range writers {
			createEmpty(t, m, fmt.Sprint(i))
			writing.Go(func() {
				for round := range int64(rounds) {
					if err := s.WriteAt(t.Context(), fmt.Sprint(i), round, []byte("x"), 0); err != nil {
						t.Error(err)
					}
				}
			})
		}
		if writing.Wait(); syncs.Load() > writers*rounds/8 {
			t.Errorf("%d writes took %d syncs", writers*rounds, syncs.Load())
		}
		m.Crash()
		storetest.Must(t, reopen(t.Context(), m))
		for i := range writers {
			holds(t, m, fmt.Sprint(i), strings.Repeat("x", rounds))
		}
	})
}

func TestARetiredLogLeavesItsWritesDurable(t *testing.T) {
	for name, retire := range map[string]func(*process, *store.Memory) error{
		"by age":             func(*process, *store.Memory) error { time.Sleep(atRest); return nil },
		"by a close":         func(p *process, _ *store.Memory) error { return p.Close() },
		"by the next opener": func(p *process, m *store.Memory) error { p.kill(); return reopen(p.t.Context(), m) },
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, m *store.Memory) {
				p := start(t, m)
				p.write("a", 0, "one")
				p.write("b", 0, "two")
				p.write("a", 3, "three")
				logs(t, m, 1)
				storetest.Must(t, retire(p, m))
				logs(t, m, 0)
				m.Crash()
				holds(t, m, "a", "onethree")
				holds(t, m, "b", "two")
			})
		})
	}
}

func TestLogsStayBoundedThoughNoneCanBeRetired(t *testing.T) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		view, failing := failingSyncs(m, func(name string) bool { return name == "a" })
		failing.Store(true)
		p := start(t, view)
		for round := range int64(10) {
			_ = p.try("a", round, "x") // It fails once it has to sync its own file.
			p.write("b", round, "x")
			time.Sleep(atRest)
		}
		logs(t, m, 2)
		failing.Store(false)
		time.Sleep(atRest)
		logs(t, m, 0)
	})
}

func TestAfterAFailedSyncOfTheLogNothingIsLost(t *testing.T) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		// The log's retirement fails too, so that it is still there at the loss of power.
		var logFails atomic.Bool
		view, failing := failingSyncs(m, func(name string) bool { return !isLog(name) || logFails.Load() })
		failing.Store(true)
		p := start(t, view)
		p.write("a", 0, "before")
		logFails.Store(true)
		storetest.Is(t, p.try("b", 0, "refused"), errInjected)
		logFails.Store(false)
		p.write("a", 6, " after")
		p.kill()
		m.Crash()
		storetest.Must(t, reopen(t.Context(), m))
		holds(t, m, "a", "before after")
	})
}

func TestALogIsKeptUntilItsFilesHaveBeenSynced(t *testing.T) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		view, failing := failingSyncs(m, func(name string) bool { return name == "a" })
		failing.Store(true)
		p := start(t, view)
		p.write("a", 0, "one")
		p.write("b", 0, "two")
		time.Sleep(atRest)
		logs(t, m, 1)
		storetest.Must(t, p.Close())
		storetest.Is(t, reopen(t.Context(), view), errInjected)
		logs(t, m, 1)
		m.Crash()
		storetest.Must(t, reopen(t.Context(), m))
		holds(t, m, "a", "one")
		holds(t, m, "b", "two")
	})
}

func TestAFailedSyncOfALargeWriteLosesNoneThatWasLoggedBefore(t *testing.T) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		view, failing := failingSyncs(m, func(name string) bool { return name == "a" })
		p := start(t, view)
		p.write("a", 0, "logged")
		failing.Store(true)
		storetest.Is(t, p.try("a", 6, strings.Repeat("x", 1<<20)), errInjected)
		failing.Store(false)
		time.Sleep(atRest)
		logs(t, m, 0)
		m.Crash()
		holds(t, m, "a", "logged")
	})
}

func TestDamageToTheLogOfALivingProcessCostsNothing(t *testing.T) {
	inMemory(t, func(t *testing.T, m *store.Memory) {
		p := start(t, m)
		p.write("a", 0, "one")
		p.write("a", 3, "two")
		storetest.Must(t, m.WriteAt(t.Context(), logs(t, m, 1)[0], 0, make([]byte, 100), 0))
		time.Sleep(atRest)
		m.Crash()
		holds(t, m, "a", "onetwo")
	})
}

func TestAtRestNoLogGoroutineOrDescriptorIsLeft(t *testing.T) {
	onBothDisks(t, func(t *testing.T, disk store.Disk) {
		p := start(t, disk)
		p.write("a", 0, "one")
		_, simulated := disk.(*store.Memory)
		if goroutinesOfLogs() == 0 || !simulated && runtime.GOOS == "linux" && descriptorsBelow(disk.String()) == 0 {
			t.Fatal("this test cannot see what a log ties up")
		}
		time.Sleep(atRest)
		logs(t, disk, 0)
		if goroutines, descriptors := goroutinesOfLogs(), descriptorsBelow(disk.String()); goroutines+descriptors > 0 {
			t.Errorf("%d goroutines and %d descriptors are left", goroutines, descriptors)
		}
		p.write("a", 3, "two")
		logs(t, disk, 1)
	})
}

// goroutinesOfLogs counts those that are in the packages wal or commits, but for the crowd.
func goroutinesOfLogs() (n int) {
	synctest.Wait()
	stacks := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if (strings.Contains(stack, "store/wal.") || strings.Contains(stack, "store/commits.")) && !strings.Contains(stack, "stallingDisk.stall") {
			n++
		}
	}
	return n
}

func descriptorsBelow(dir string) (n int) {
	links, _ := filepath.Glob("/proc/self/fd/*") // The pattern is sound.
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil && strings.HasPrefix(target, dir) {
			n++
		}
	}
	return n
}
