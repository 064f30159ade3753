package simulation

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func (w *world) beginInFormat1() {
	if err := w.disk.Create(w.t.Context(), format.File, []byte(`{"format": 1, "id": "c"}`)); err != nil {
		w.t.Fatal(err)
	}
}

func TestUpgradeRefusesWhileAnOlderServerRunsAndThenKeepsItOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, node.Config{}, false, (*world).beginInFormat1)
		s := newScene(t, w)
		var older atomic.Bool // Server C then names no capability, as the first release does not.
		older.Store(true)
		s.tapMessages(func(m message) error {
			if join, ok := m.request.(*wire.JoinRequest); ok && older.Load() && join.GetServer() == serverC {
				join.Capabilities = nil
			} else if poll, ok := m.request.(*wire.PollRequest); ok && older.Load() && poll.GetIncarnation().GetServer() == serverC {
				poll.Capabilities = nil
			}
			return nil
		})
		s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{}))
		s.did(s.admin.Move(s.ctx, table, "", serverC))
		s.put("a", "1")
		s.expectFaults(s.admin.Check, nil)
		if _, _, err := s.admin.Upgrade(s.ctx); !errors.Is(err, region.ErrConflict) || !strings.Contains(err.Error(), serverC) {
			t.Fatalf("an upgrade beside an older server: %v", err)
		}

		older.Store(false)
		time.Sleep(time.Second)
		for _, want := range []bool{true, false} {
			if got, changed, err := s.admin.Upgrade(s.ctx); got != 2 || changed != want || err != nil {
				t.Fatalf("an upgrade: %d, %v, %v", got, changed, err)
			}
		}
		older.Store(true) // as if it had been frozen meanwhile
		time.Sleep(time.Minute)
		if s.expect("a", "1"); s.route(table, "a").Server == serverC || !s.log.said("cannot join again") {
			t.Error("the older server is not kept out")
		}
	})
}

func TestUpgradeWaitsOutTheSessionOfAnOlderNodeThatWasKilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, newWorld(t, 1, node.Config{}, false, (*world).beginInFormat1))
		lingering := s.hub.Session()
		s.must(lingering.Register(s.ctx, coord.Member{Server: "killed:1", Role: "master"}))
		began := time.Now()
		time.AfterFunc(sessionTimeout, func() { _ = lingering.Close() })
		if _, changed, err := s.admin.Upgrade(s.ctx); !changed || err != nil || time.Since(began) < sessionTimeout {
			t.Errorf("after %v: %v, %v", time.Since(began), changed, err)
		}
	})
}

func TestUpgradeOutlastsAFailedImageOfTheMastersState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, newWorld(t, 1, node.Config{}, false, (*world).beginInFormat1))
		s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{}))
		var images atomic.Int32
		s.onStore.Store(new(func(_ *process, call store.Call) error {
			if call.Op == "create" && !call.Done && strings.HasPrefix(call.Name, masterDir) && strings.Contains(call.Name, "/image.") && images.Add(1) == 1 {
				return errors.New("no space left")
			}
			return nil
		}))
		if _, changed, err := s.admin.Upgrade(s.ctx); !changed || err != nil || images.Load() < 2 {
			t.Errorf("after %d tries at the image: %v, %v", images.Load(), changed, err)
		}
	})
}

func TestTheNextMasterWritesTheImageThatShutsOutTheRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, newWorld(t, 1, node.Config{}, false, (*world).beginInFormat1))
		s.must(s.admin.CreateTable(s.ctx, table, client.TableSpec{}))
		first := s.leader()
		var images atomic.Int32
		s.onStore.Store(new(func(p *process, call store.Call) error {
			if call.Op != "create" || call.Done || !strings.HasPrefix(call.Name, masterDir) || !strings.Contains(call.Name, "/image.") {
				return nil
			}
			if p == first {
				first.kill()
				return errors.New("killed")
			}
			images.Add(1)
			return nil
		}))
		if _, _, err := s.admin.Upgrade(s.ctx); err != nil || first.life.Err() == nil || images.Load() != 1 {
			t.Fatalf("the upgrade ended with %v, and the next master wrote %d images", err, images.Load())
		}
		s.heal()
		s.leader().kill()
		if _, changed, err := s.admin.Upgrade(s.ctx); err != nil || changed || images.Load() != 1 {
			t.Errorf("under a third master: %v, %v, after %d images", changed, err, images.Load())
		}
	})
}
