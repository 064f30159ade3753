package regionserver

import (
	"testing"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestCommandsOfAnEarlierTermAreIgnored(t *testing.T) {
	play(t, func(s *scene) {
		open := func(term, sequence uint64, r region.Route) *wire.Command {
			return &wire.Command{Mark: &wire.Mark{Term: term, Sequence: sequence}, Command: &wire.Command_Open{Open: &wire.Open{Routes: rpc.Pack([]region.Route{r})}}}
		}
		results := make(chan *wire.FinishRequest, 8)
		s.with(func() {
			// The deposed master has counted further than its successor.
			s.queue = []*wire.Command{open(2, 1, route("", "g", 5)), open(1, 9, route("g", "p", 3)), open(2, 2, route("p", "", 6))}
			for _, c := range s.queue {
				s.results[c.GetMark().GetSequence()] = results
			}
		})
		s.succeeds(results)
		s.succeeds(results)
		s.pending(results)
		s.answers("a", nil)
		s.answers("h", region.ErrStaleRoute)
		s.answers("q", nil)
	})
}
