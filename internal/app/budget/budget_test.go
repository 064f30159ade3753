package budget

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
	large = &wire.Row{Key: make([]byte, 1<<20)}
	small = &wire.Row{Key: []byte("k")}
)

// newBudget has room for one large message.
func newBudget() *Budget { return New(1<<20, "replies", &memlimit.Gauge{}) }

// full returns a budget that stays full until its claim is released.
func full() (*Budget, *Claim) {
	b := newBudget()
	c := b.Claim()
	c.HoldRequest(large)
	return b, c
}

func fit(ctx context.Context, c *Claim, reply proto.Message) (reads int, err error) {
	_, err = Fit(ctx, c, func() (proto.Message, error) {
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
		"a small row":                   {small, false},
		"a large row":                   {large, true},
		"the most that a write answers": {&wire.CallResponse{Reply: make([]byte, method.MaxReplyBytes)}, false},
		"what only a query answers":     {&wire.CallResponse{Reply: make([]byte, method.MaxReplyBytes+1)}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, _ := full()
			if reads, err := fit(t.Context(), b.Claim(), c.reply); reads != 1 || refused(err) != c.refused || !c.refused && err != nil {
				t.Errorf("%s: %d reads, and %v", name, reads, err)
			}
		})
	}
}

func TestADroppedReplyIsReadAgainAsSoonAsThereIsRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, other := full()
		start, c := time.Now(), b.Claim()
		time.AfterFunc(patience/2, other.Release)
		if reads, err := fit(t.Context(), c, large); reads != 2 || err != nil || time.Since(start) != patience/2 {
			t.Errorf("%d reads in %v, and %v", reads, time.Since(start), err)
		}
		if !c.HoldReply(large) || b.used != int64(proto.Size(large)) {
			t.Errorf("the reply counts as %d bytes", b.used)
		}
		if c.Release(); b.used != 0 || b.guessed != 0 {
			t.Errorf("%d bytes are left, %d of them guessed", b.used, b.guessed)
		}
	})
}

func TestWhatIsSlowStopsCounting(t *testing.T) {
	for want, slow := range map[time.Duration]func(*Claim){
		sendFor:  func(c *Claim) { c.HoldReply(large) },
		guessFor: func(c *Claim) { _ = c.AwaitPage(t.Context()) },
	} {
		synctest.Test(t, func(t *testing.T) {
			b, start := newBudget(), time.Now()
			slow(b.Claim())
			time.Sleep(time.Millisecond)
			if err := b.Claim().AwaitPage(t.Context()); err != nil || time.Since(start) != want {
				t.Errorf("the next waited %v, not %v, and got %v", time.Since(start), want, err)
			}
		})
	}
}

func TestSlowReadsAreAnsweredThoughOthersHaveTakenTheirPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		slow := b.Claim()
		err := slow.AwaitPage(t.Context())
		for range 3 {
			go func() { _ = b.Claim().AwaitPage(t.Context()) }()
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
		if err := b.Claim().AwaitCrowd(t.Context()); err != nil {
			t.Errorf("with nobody waiting: %v", err)
		}
		answers := make(chan error, maxWaiting)
		for range maxWaiting {
			go func() { answers <- b.Claim().AwaitPage(t.Context()) }()
		}
		synctest.Wait()
		start := time.Now()
		if err := b.Claim().AwaitCrowd(t.Context()); !refused(err) || time.Since(start) != 0 {
			t.Errorf("one too many got %v after %v", err, time.Since(start))
		}
		for range maxWaiting {
			if err := <-answers; !refused(err) {
				t.Fatalf("one who waited got %v", err)
			}
		}
		if b.Crowded() || time.Since(start) != patience {
			t.Errorf("after %v, %d still wait", time.Since(start), b.queued.Load())
		}
	})
}
