package rows

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/regionserver"
)

func TestADaughterDoesNotWaitForASisterWhoHasFailedOnTheSameServer(t *testing.T) {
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
		if s.owner.Close(c.ctx, parent.route, regionserver.Retiring) == nil || s.owner.Open(c.ctx, higher.route, parent.route.Region) == nil {
			t.Fatal("the parent was retired without an image")
		}
		failing.Store(false)
		c.must(s.owner.Open(c.ctx, lower.route, parent.route.Region))
		lower.expect("a", "1")
	})
}
