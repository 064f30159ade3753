package objects

import (
	"cmp"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// poll waits until an object's text is not the one that has been seen, which is nil for a first poll.
func (b *bench) poll(key string, seen *string) string { return b.pollAs("", key, seen) }

func (b *bench) pollAs(user, key string, seen *string) string {
	request := &wire.WatchRequest{Target: rpc.Target(b.route, key), Method: "peek"}
	if seen != nil {
		request.Hash = method.Watched(&wire.CallResponse{Reply: []byte(`"` + *seen + `"`)}).GetHash()
	}
	news, err := b.server.WatchesService().Poll(audit.WithUser(b.t.Context(), user), request)
	reply, refusal := method.Result(news.GetResponse())
	if err = cmp.Or(err, refusal); err != nil {
		return rpc.KindName(err) + ": " + err.Error()
	} else if news.GetResponse() == nil {
		return "unchanged"
	}
	return strings.Trim(string(reply), `"`)
}

func (b *bench) pollLater(key string, seen *string) <-chan string {
	return later(func() string { return b.poll(key, seen) })
}

func TestEqualWatchesShareOneRunForEachChange(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		runs := 0
		b.onPeek = func() { runs++ }
		for seen := ""; len(seen) < 3; seen += "x" {
			var polls []<-chan string
			for range 100 {
				polls = append(polls, b.pollLater("a", &seen))
			}
			b.call("other", "y")
			b.call("a", "x")
			for _, poll := range polls {
				b.expect(<-poll, seen+"x")
			}
			b.expect(b.poll("a", &seen), seen+"x") // A straggler needs no run either.
		}
		if runs != 4 {
			t.Errorf("the first state and three changes took %d runs", runs)
		}
		b.expect(b.poll("a", new("xxx")), "unchanged")
		time.Sleep(2 * linger)
		ws := &b.server.partitions[b.route.Epoch].watches
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if len(ws.byKey) > 0 {
			t.Errorf("%d objects are remembered after their watches", len(ws.byKey))
		}
	})
}

func TestAWatchedQueryAnswersEachUserAsACallWould(t *testing.T) {
	simulate(t, func(_ *testing.T, b *bench) {
		polls := map[string]<-chan string{}
		for _, user := range []string{"ann", "bob"} {
			b.expect(b.pollAs(user, "a", nil), user)
			polls[user] = later(func() string { return b.pollAs(user, "a", &user) })
		}
		b.call("a", "1")
		for user, poll := range polls {
			b.expect(<-poll, user+"1")
		}
	})
}

func TestAWatchShowsOnlyWhatIsDurable(t *testing.T) {
	simulate(t, func(_ *testing.T, b *bench) {
		b.call("a", "1")
		poll := b.pollLater("a", new("1"))
		b.tapWrites(slowly(errors.New("the store is down")))
		b.expect(b.call("a", "2"), "(unknown_outcome|unavailable): .*")
		b.expect(<-poll, "unavailable: .*")
		b.tapWrites(slowly(nil))
		poll = b.pollLater("a", new("1"))
		b.expect(b.call("a", "3"), "13")
		b.expect(<-poll, "13")
	})
}

func TestASlowWatchHoldsUpNoWriteAndIsNotSharedWithALaterOne(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		b.call("a", "1")
		b.onPeek = func() { time.Sleep(time.Second) }
		early, began := b.pollLater("a", nil), time.Now()
		if b.call("a", "2"); time.Since(began) >= time.Second {
			t.Errorf("a write took %v", time.Since(began))
		}
		first, informed := b.pollLater("a", nil), b.pollLater("a", new("12"))
		b.expect(<-early, "1")
		b.expect(<-first, "12")
		b.expect(<-informed, "unchanged")
	})
}

func TestACloseEndsAPoll(t *testing.T) {
	simulate(t, func(t *testing.T, b *bench) {
		poll := b.pollLater("a", new(""))
		b.reopen()
		if synctest.Wait(); len(poll) == 0 {
			t.Fatal("the poll still waits")
		}
		b.expect(<-poll, "(stale_route|unavailable): .*")
	})
}
