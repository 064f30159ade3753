package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/commits"
	"github.com/rootmeta/rootmeta/internal/store/wal"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// In a world that is sharing, a commit takes so long, so that calls come to wait for the next.
	commitTakes = 2 * time.Millisecond
	// A process that cannot open its directory is started again after so long.
	reopenAfter = 100 * time.Millisecond
)

var errDead = errors.New("the process is dead")

// sharingCounts say how much of the sharing a world has tried.
type sharingCounts struct {
	logSyncs, replays, damagedLogs atomic.Int64
	commits, failedCommits         atomic.Int64 // of several creates
}

func (c *sharingCounts) add(other *sharingCounts) {
	c.logSyncs.Add(other.logSyncs.Load())
	c.replays.Add(other.replays.Load())
	c.damagedLogs.Add(other.damagedLogs.Load())
	c.commits.Add(other.commits.Load())
	c.failedCommits.Add(other.failedCommits.Load())
}

func (c *sharingCounts) String() string {
	return fmt.Sprintf("%d syncs of logs, %d replays, %d damaged logs; %d commits of several creates, of which %d failed",
		c.logSyncs.Load(), c.replays.Load(), c.damagedLogs.Load(), c.commits.Load(), c.failedCommits.Load())
}

func (w *world) storeFor(p *process) store.Store {
	view := w.disk.View(func(call store.Call) error { return w.intercept(p, call) })
	switch {
	case !w.objects:
		return w.openDirectory(p, view)
	case w.sharing:
		s := &sharedCommits{Store: view}
		s.queue.MaxItems, s.queue.MaxBytes = 8, 1<<20
		s.queue.Commit = func(creates []*create) error { return w.commit(p, creates) }
		return s
	default:
		return store.WithoutAppend(view)
	}
}

// intercept is the seam between a process and the store.
func (w *world) intercept(p *process, call store.Call) error {
	writes := !slices.Contains([]string{"get", "list", "read", "has", "lock"}, call.Op)
	if p.life.Err() == nil && writes && !strings.Contains(call.Name, "history") {
		w.step()
	}
	w.storeCalls.Add(1)
	w.trace.note(p.address, call.Op, call.Name, nil)
	if hook := w.onStore.Load(); hook != nil {
		if err := (*hook)(p, call); err != nil {
			return err
		}
	}
	if delay := w.storeDelay(p, call); delay > 0 {
		time.Sleep(delay / 2) // It comes before the call and after it.
	}
	if !p.run() {
		return errDead
	}
	if chance := w.weather.Load().storeFault; w.isCut(p, theStore) || writes && w.isCut(p, storeWrites) || chance > 0 && w.dice(p.address, theStore, call.Op).Float64() < chance {
		return errors.New("a simulated fault of the store")
	}
	return nil
}

func (w *world) storeDelay(p *process, call store.Call) time.Duration {
	switch sky := w.weather.Load(); {
	case call.Op == "delete" || call.Op == "lock" || p.life.Err() != nil: // Deletes are made side by side.
		return 0
	case w.isCut(p, storeAtSpeed):
		return slowCall
	case call.Done && sky.storeStall > 0 && w.dice(p.address, storeAtSpeed, call.Op).Float64() < sky.storeStall:
		return 2 * slowCall
	case w.sharing && (call.Op == "sync" || w.objects && call.Op == "create"):
		return max(sky.storeLatency, commitTakes)
	default:
		return sky.storeLatency
	}
}

// A directory is the store of a process that opens it through package wal, as a node does. The opening meets faults and
// takes time, so it goes on in the background, and every call waits for it.
type directory struct {
	store.Appender
	opened func() error
	shared interface {
		store.Appender
		io.Closer
	}
}

func (d *directory) WriteAt(ctx context.Context, name string, offset int64, data []byte, padBytes int) error {
	if err := d.opened(); err != nil {
		return err
	}
	return d.shared.WriteAt(ctx, name, offset, data, padBytes)
}

func (w *world) openDirectory(p *process, view *store.Memory) store.Store {
	opened := make(chan struct{})
	d := &directory{opened: func() error {
		select {
		case <-opened:
			return nil
		case <-p.life.Done():
			return errDead
		}
	}}
	d.Appender = w.disk.View(func(store.Call) error { return d.opened() }).View(func(call store.Call) error { return w.intercept(p, call) })
	view = view.View(w.countLogs)
	open := func() (err error) {
		if w.sharing {
			d.shared, err = storetest.OpenCrowded(p.life, view)
		} else {
			d.shared, err = wal.Open(p.life, view)
		}
		return err
	}
	w.background.Go(func() {
		for err := open(); err != nil; err = open() {
			if errors.Is(err, region.ErrDamaged) {
				w.putLogBack(err)
			}
			if wait.Sleep(p.life, reopenAfter) != nil {
				return
			}
		}
		close(opened)
		<-p.life.Done()
		_ = d.shared.Close() // The dead reach no file, so this only frees the locks, as the kernel would.
	})
	return d
}

func (w *world) countLogs(call store.Call) error {
	if call.Done && strings.HasPrefix(call.Name, wal.Dir+"/") {
		switch call.Op {
		case "sync":
			w.shared.logSyncs.Add(1)
		case "get":
			w.shared.replays.Add(1)
		}
	}
	return nil
}

// damageLogs flips a bit in the first commit of each log that has more. Every process must be dead.
func (w *world) damageLogs(random *rand.Rand) {
	ctx := context.Background()
	names, _ := w.disk.List(ctx, wal.Dir) // Faults strike only views of it.
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, base := range names {
		name := wal.Dir + "/" + base
		data, _ := w.disk.Get(ctx, name)
		// Each commit begins with the same four bytes. With a third there, the second is not torn.
		if len(data) < 4 || data[0] == 0 || bytes.Count(data, data[:4]) < 3 || w.sound[name] != nil {
			continue
		}
		first := data[:4+bytes.Index(data[4:], data[:4])]
		w.sound[name] = slices.Clone(first)
		first[random.IntN(len(first))] ^= 1 << random.IntN(8)
		_ = w.disk.WriteAt(ctx, name, 0, first, 0)
	}
}

// putLogBack does what the refusal of a damaged log asks of an operator.
func (w *world) putLogBack(refusal error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	names := slices.Sorted(maps.Keys(w.sound))
	at := slices.IndexFunc(names, func(name string) bool { return strings.Contains(refusal.Error(), name) })
	if at < 0 {
		w.t.Errorf("nobody has damaged this log: %v", refusal)
		return
	}
	w.shared.damagedLogs.Add(1)
	if err := unless(w.disk.WriteAt(context.Background(), names[at], 0, w.sound[names[at]], 0), fs.ErrNotExist); err != nil {
		w.t.Error(err)
	}
}

// sharedCommits is a store like PostgreSQL: the creates that wait in one process succeed, fail or lose their reply as one.
type sharedCommits struct {
	store.Store
	queue commits.Queue[*create]
}

type create struct {
	name string
	data []byte
	err  error // if the name is taken
}

func (s *sharedCommits) Create(ctx context.Context, name string, data []byte) error {
	if err := store.Admit(ctx, name); err != nil {
		return err
	}
	c := &create{name: name, data: slices.Clone(data)}
	if err := s.queue.Do(ctx, c, len(data)); err != nil {
		return err
	}
	return c.err
}

func (w *world) commit(p *process, creates []*create) error {
	call := store.Call{Op: "create", Name: creates[0].name}
	err := w.intercept(p, call)
	if err == nil {
		for _, c := range creates {
			c.err = w.disk.Create(context.Background(), c.name, c.data)
		}
		call.Done = true
		err = w.intercept(p, call)
	}
	if len(creates) > 1 {
		w.shared.commits.Add(1)
		if err != nil {
			w.shared.failedCommits.Add(1)
		}
	}
	return err
}
