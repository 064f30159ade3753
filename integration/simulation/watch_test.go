package simulation

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestWatchesFollowTheirObjectAndNeverGoBackwards(t *testing.T) {
	const counters, key = storm.Counters, "pears"
	stageObjects(t, node.Config{}, func(s *scene) {
		ctx, cancel := context.WithCancel(s.ctx)
		var watchers sync.WaitGroup
		defer watchers.Wait()
		defer cancel()
		var seen [2]atomic.Int64 // The second reader is slow.
		for i := range seen {
			c := s.dial("watcher")
			seen[i].Store(-1)
			watchers.Go(func() {
				for counter, err := range storm.Read.Watch(ctx, c, key, struct{}{}) {
					if last := seen[i].Swap(int64(counter.Total)); ctx.Err() == nil && (err != nil || int64(counter.Total) <= last) {
						t.Errorf("after %d came %d, %v", last, counter.Total, err)
					}
					time.Sleep(time.Duration(i) * 300 * time.Millisecond)
				}
			})
		}
		move := func(to string) { s.did(s.admin.Move(s.ctx, counters, key, to)) }
		for step, change := range []func(){
			func() {},
			func() { s.did(s.admin.Split(s.ctx, counters, "m")) },
			func() { move(objectsA); move(objectsB) },
			func() { s.killOwner(counters, key) },
			func() { s.did(s.admin.Merge(s.ctx, counters, "m")) },
			func() { s.killAll(); time.Sleep(time.Minute); s.heal() },
			func() { s.freeze(s.lookup(s.route(counters, key).Server), time.Minute) },
		} {
			change()
			var total int
			for range 3 {
				var err error
				total, err = storm.Add.Call(s.ctx, s.client, key, false)
				s.must(err)
			}
			time.Sleep(3 * time.Second)
			if quick, slow := seen[0].Load(), seen[1].Load(); quick != int64(total) || slow != quick {
				s.t.Fatalf("after step %d the total is %d, and the watchers have %d and %d", step, total, quick, slow)
			}
		}
	})
}

func TestAWatchEndsWithItsView(t *testing.T) {
	const view, key = "fruit", "pears"
	for name, write := range map[string]bool{"quiet": false, "written": true} {
		t.Run(name, func(t *testing.T) {
			stageObjects(t, node.Config{}, func(s *scene) {
				s.must(s.admin.CreateView(s.ctx, view, storm.Counters, region.Prefix("p")))
				read := storm.Read
				read.Table = view
				next, stop := iter.Pull2(read.Watch(s.briefly(time.Minute), s.dial("watcher"), key, struct{}{}))
				defer stop()
				_, err, _ := next()
				s.must(err)
				ended := s.meanwhile(func() error {
					if counter, err, _ := next(); !errors.Is(err, region.ErrNoTable) {
						s.t.Errorf("after the drop of its view, a watch gave %v, %v", counter, err)
					}
					return nil
				})
				time.Sleep(10 * time.Second)
				s.must(s.admin.DropView(s.ctx, view))
				if write {
					s.did(storm.Add.Call(s.ctx, s.client, key, false))
				}
				s.within(2*time.Second, "the end of the watch", ended)
			})
		})
	}
}

func TestASlowWatcherIsNotTakenToAnotherTableOfTheSameName(t *testing.T) {
	const key = "pears"
	stageObjects(t, node.Config{}, func(s *scene) {
		s.did(storm.Add.Call(s.ctx, s.client, key, false))
		next, stop := iter.Pull2(storm.Read.Watch(s.briefly(time.Minute), s.dial("watcher"), key, struct{}{}))
		defer stop()
		_, err, _ := next()
		s.must(err)
		s.must(s.admin.DropTable(s.ctx, storm.Counters))
		s.must(node.CreateTables(s.ctx, s.client, s.programs[objectsA]))
		if counter, err, _ := next(); !errors.Is(err, region.ErrNoTable) {
			t.Errorf("after a total of 1 and a drop, a watch gave %v, %v", counter, err)
		}
	})
}

func TestADeposedOwnerAnswersNoPollFromMemory(t *testing.T) {
	const counters, key = storm.Counters, "pears"
	stage(t, node.Config{}, client.TableSpec{}, func(s *scene) {
		s.runProgram(s.client, objectsA, storm.Handlers()...)
		s.did(storm.Add.Call(s.ctx, s.client, key, false))
		route := s.route(counters, key)
		poll := func(ctx context.Context, hash []byte) (*wire.WatchResponse, error) {
			request := &wire.WatchRequest{Target: rpc.Target(route, key), Method: storm.Read.Name, Hash: hash}
			return wire.NewWatchesClient(s.pool.Conn(route.Server)).Poll(ctx, request)
		}
		news, err := poll(s.ctx, nil)
		s.must(err)
		ctx, cancel := context.WithTimeout(s.ctx, 4*time.Second)
		defer cancel()
		go func() { _, _ = poll(ctx, news.GetHash()) }() // It keeps the reply in the server's memory.
		s.cut(route.Server, theStore, time.Minute)
		time.Sleep(sessionTimeout / 2)
		if news, err := poll(ctx, method.Watched(&wire.CallResponse{Reply: []byte("2")}).GetHash()); err == nil {
			t.Errorf("a server with no lease answered %v", news)
		}
	})
}
