package objects

import (
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// query returns the replies for the objects that the letters name, or else the kind of the error.
func (b *bench) query(name, letters string) string {
	request := &wire.QueryRequest{Target: rpc.Target(b.route, "a"), Method: name}
	for _, letter := range letters {
		request.Keys = append(request.Keys, []byte{byte(letter)})
	}
	reply, err := b.server.ObjectsService().Query(b.t.Context(), request)
	if err != nil {
		return rpc.KindName(err)
	}
	var replies []string
	for _, response := range reply.GetResponses() {
		replies = append(replies, strings.Trim(string(response.GetReply()), `"`)+response.GetError().GetKind())
	}
	return strings.Join(replies, " ")
}

func TestAQueryOfManyObjectsRunsNoMethodThatWrites(t *testing.T) {
	simulate(t, func(_ *testing.T, b *bench) {
		b.call("a", "1")
		b.call("b", "2")
		b.expect(b.query("do", "ab"), "denied")
		b.expect(b.query("peek", "ab"), "1 2")
		b.expect(b.query("unknown", "ab"), "invalid invalid")
		b.expect(b.query("peek", strings.Repeat("a", rpc.MaxQueryKeys+1)), "invalid")
		b.route.Epoch--
		b.expect(b.query("peek", "ab"), "stale_route")
	})
}

func TestAQueryOfManyObjectsStopsAtItsBounds(t *testing.T) {
	simulate(t, func(_ *testing.T, b *bench) {
		b.call("a", "1")
		b.call("l", strings.Repeat("x", 60_000))
		b.expect(b.query("peek", "alllllaa"), "1( x+){5}")

		b.onPeek = func() { time.Sleep(queryFor / 2) }
		b.expect(b.query("peek", "aaaa"), "1 1")

		runs := 0
		b.onPeek = func() {
			if runs++; runs == 2 {
				time.Sleep(2 * queryPatience)
			}
		}
		b.expect(b.query("peek", "aaaa"), "1")
		time.Sleep(2 * queryPatience)
	})
}
