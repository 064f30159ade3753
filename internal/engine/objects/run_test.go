package objects

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/object"
)

// failOver ends the server's process without a word, and gives its region to another.
func (b *bench) failOver() {
	b.ended.Store(true)
	storetest.Must(b.t, b.server.Stop())
	b.ended.Store(false)
	storetest.Must(b.t, shard.DeclareDead(b.t.Context(), b.files, b.route.StartCode))
	b.route.StartCode++
	b.start()
}

func TestWhatIsRunningAsTwoProcessesEndIsParked(t *testing.T) {
	for _, name := range []string{"do", "(alarm)"} {
		simulate(t, func(t *testing.T, b *bench) {
			var runs atomic.Int32
			fatal := func(ctx context.Context, _ *object.Object) error {
				runs.Add(1)
				<-ctx.Done()
				return ctx.Err()
			}
			b.onAlarm, b.onDo = fatal, func(ctx context.Context, o *object.Object, argument string) error {
				switch argument {
				case "do":
					return fatal(ctx, o)
				case "(alarm)":
					o.SetAlarm(o.Now())
				}
				return nil
			}
			for death := range 2 {
				if request := b.request("bad", name); name == "do" || death == 0 {
					request.Unanswered = death > 0
					later(func() string { return b.send(t.Context(), request) })
				}
				time.Sleep(time.Second)
				b.failOver()
			}
			if time.Sleep(30 * time.Second); name == "do" {
				b.expect(b.call("bad", name), "unavailable: method do of t changed nothing: it is parked.*")
			}
			b.expect(b.call("other", "a"), "a")
			b.expect(b.peek("bad"), `|\(alarm\)`)
			if parked := b.server.Parked(); runs.Load() != 2 || len(parked) != 1 || parked[0].GetKey() != "bad" || parked[0].GetMethod() != name {
				t.Errorf("%s has run %d times, and parked are %v", name, runs.Load(), parked)
			}
		})
	}
}
