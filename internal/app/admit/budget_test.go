package admit

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/app/memlimit"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

var (
	large  = &wire.Row{Key: make([]byte, 1<<20)}
	little = &wire.Row{Key: []byte("k")}
)

// oneLarge has room for one large message.
func oneLarge() *budget { return newBudget(1<<20, "replies", &memlimit.Gauge{}) }

// full returns a budget that stays full until its claim is released.
func full() (*budget, *ticket) {
	b := oneLarge()
	c := b.newTicket()
	c.holdRequest(large)
	return b, c
}

func fit(ctx context.Context, c *ticket, reply proto.Message) (reads int, err error) {
	of := cost{}
	if _, is := reply.(*wire.CallResponse); is {
		of = costs[wire.Objects_Call_FullMethodName]
	}
	_, err = c.fit(ctx, of, func() (proto.Message, error) {
		reads++
		return reply, nil
	})
	return reads, err
}

func refused(err error) bool {
	return errors.Is(err, region.ErrUnavailable) && strings.Contains(err.Error(), "its limit of 1 MiB of replies")
}

func TestOnlyALargeReplyOfAReadGivesWay(t *testing.T) {
	for name, c := range map[string]struct {
		reply   proto.Message
		refused bool
	}{
		"a small row":                   {little, false},
		"a large row":                   {large, true},
		"the most that a write answers": {&wire.CallResponse{Reply: make([]byte, method.MaxReplyBytes)}, false},
		"what only a query answers":     {&wire.CallResponse{Reply: make([]byte, method.MaxReplyBytes+1)}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, _ := full()
			if reads, err := fit(t.Context(), b.newTicket(), c.reply); reads != 1 || refused(err) != c.refused || !c.refused && err != nil {
				t.Errorf("%s: %d reads, and %v", name, reads, err)
			}
		})
	}
}

func TestADroppedReplyIsReadAgainAsSoonAsThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, other := full()
		start, c := time.Now(), b.newTicket()
		time.AfterFunc(patience/2, other.release)
		if reads, err := fit(t.Context(), c, large); reads != 2 || err != nil || time.Since(start) != patience/2 {
			t.Errorf("%d reads in %v, and %v", reads, time.Since(start), err)
		}
		if !c.holdReply(large) || b.used != int64(proto.Size(large)) {
			t.Errorf("the reply counts as %d bytes", b.used)
		}
		if c.release(); b.used != 0 || b.guessed != 0 {
			t.Errorf("%d bytes are left, %d of them guessed", b.used, b.guessed)
		}
	})
}

func TestWhatIsSlowStopsCounting(t *testing.T) {
	for want, slow := range map[time.Duration]func(*ticket){
		sendFor:  func(c *ticket) { c.holdReply(large) },
		guessFor: func(c *ticket) { _ = c.awaitReply(t.Context(), largePage) },
	} {
		synctest.Test(t, func(t *testing.T) {
			b, start := oneLarge(), time.Now()
			slow(b.newTicket())
			time.Sleep(time.Millisecond)
			if err := b.newTicket().awaitReply(t.Context(), largePage); err != nil || time.Since(start) != want {
				t.Errorf("the next waited %v, not %v, and got %v", time.Since(start), want, err)
			}
		})
	}
}

func TestSlowReadsAreAnsweredThoughOthersHaveTakenTheirPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := oneLarge()
		slow := b.newTicket()
		err := slow.awaitReply(t.Context(), largePage)
		for range 3 {
			go func() { _ = b.newTicket().awaitReply(t.Context(), largePage) }()
		}
		time.Sleep(guessFor * 3 / 2)
		if reads, fitErr := fit(t.Context(), slow, large); reads != 1 || err != nil || fitErr != nil {
			t.Errorf("%d reads, and %v, %v", reads, err, fitErr)
		}
	})
}

func TestACrowdWaitsWithoutReadingAndHasABound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := full()
		if err := b.newTicket().awaitReply(t.Context(), largeReply); err != nil {
			t.Errorf("with nobody waiting: %v", err)
		}
		answers := make(chan error, maxWaiting)
		for range maxWaiting {
			go func() { answers <- b.newTicket().awaitReply(t.Context(), largePage) }()
		}
		synctest.Wait()
		start := time.Now()
		if err := b.newTicket().awaitReply(t.Context(), largeReply); !refused(err) || time.Since(start) != 0 {
			t.Errorf("one too many got %v after %v", err, time.Since(start))
		}
		for range maxWaiting {
			if err := <-answers; !refused(err) {
				t.Fatalf("one who waited got %v", err)
			}
		}
		if b.crowded() || time.Since(start) != patience {
			t.Errorf("after %v, %d still wait", time.Since(start), b.queued.Load())
		}
	})
}
