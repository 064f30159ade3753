package rowstore

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func TestADaughterDoesNotWaitForASiblingWhoHasFailedOnTheSameServer(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		var failing atomic.Bool
		s := c.startWatched(func(call store.Call) error {
			if failing.Load() && call.Op == "create" && strings.Contains(call.Name, "/image.") {
				return errors.New("no space left")
			}
			return nil
		})
		parent := s.open(c.region("t", "", ""))
		parent.put("a", "1")
		failing.Store(true)
		l, r := parent.daughters("m")
		lower, higher := s.assign(l), s.assign(r)
		if s.owner.Close(c.ctx, parent.route, member.Retiring) == nil || s.owner.Open(c.ctx, higher.route, parent.route.Region) == nil {
			t.Fatal("the parent was retired without an image")
		}
		failing.Store(false)
		c.must(s.owner.Open(c.ctx, lower.route, parent.route.Region))
		lower.expect("a", "1")
	})
}

func TestRepeatedOpensShareOneWaitForASiblingWhoHasDiedElsewhere(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		parent := c.start().open(c.region("t", "", ""))
		parent.put("a", "1")
		c.must(parent.owner.Close(c.ctx, parent.route, member.Lost))
		dying := c.startWatched(func(call store.Call) error {
			if call.Op == "create" && strings.Contains(call.Name, "/image.") {
				return errors.New("the process is dead")
			}
			return nil
		})
		l, r := parent.daughters("m")
		s := c.start()
		lower, higher := s.assign(l), dying.assign(r)
		if dying.owner.Open(c.ctx, higher.route, parent.route.Region) == nil {
			t.Fatal("the parent was retired without an image")
		}
		for _, want := range []time.Duration{10 * time.Second, 0, 0} {
			began := time.Now()
			if err := s.owner.Open(c.ctx, lower.route, parent.route.Region); !errors.Is(err, region.ErrUnavailable) || time.Since(began) != want {
				t.Fatalf("after %v, want %v: %v", time.Since(began), want, err)
			}
		}
		again := s.assign(l)
		c.must(s.owner.Open(c.ctx, again.route, parent.route.Region))
		again.expect("a", "1")
	})
}
