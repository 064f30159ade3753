package method

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// run runs a method that first writes an entry, and returns what its caller is told and how many writes are kept.
func run(ctx context.Context, readOnly bool, body func(context.Context, *Txn) []byte) (_ Outcome, writes int, _ error) {
	h := NewHandler("t", "m", readOnly, func(ctx context.Context, txn *Txn, _ []byte) ([]byte, error) {
		if !readOnly {
			txn.Set("first", "1")
		}
		return body(ctx, txn), nil
	})
	txn := NewTxn("k", time.Now(), 0, nil)
	outcome, err := h.Run(ctx, txn, nil)
	if err == nil {
		_, err = Result(outcome.Response)
	}
	return outcome, txn.Rows().Writes.Len(), err
}

func TestAMethodThatOverrunsIsAbandonedOnTimeAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var late *Txn
		outcome, writes, err := run(t.Context(), false, func(_ context.Context, txn *Txn) []byte {
			time.Sleep(time.Minute)
			txn.Set("late", "1")
			late = txn
			return nil
		})
		if !errors.Is(err, region.ErrInvalid) || time.Since(began) != MaxTime || writes != 0 {
			t.Errorf("after %v: %v, with %d writes", time.Since(began), err, writes)
		}
		if <-outcome.Running; time.Since(began) != time.Minute || late.Rows().Writes.Len() != 0 {
			t.Errorf("it returned after %v, and left %d writes", time.Since(began), late.Rows().Writes.Len())
		}
	})
}

func TestAMethodThatIsCalledOffDecidesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		outcome, _, err := run(ctx, false, func(ctx context.Context, _ *Txn) []byte {
			<-ctx.Done()
			return []byte("1")
		})
		if !errors.Is(err, region.ErrUnavailable) || outcome.Response != nil {
			t.Errorf("got %v, and the response %v", err, outcome.Response)
		}
	})
}

func TestEachLimitOnBytesIsExact(t *testing.T) {
	reply := func(_ *Txn, bytes int) []byte { return make([]byte, bytes) }
	for name, c := range map[string]struct {
		readOnly bool
		limit    int
		use      func(txn *Txn, bytes int) []byte
	}{
		"a reply":         {false, MaxReplyBytes, reply},
		"a query's reply": {true, MaxQueryReplyBytes, reply},
		"a value": {false, MaxValueBytes, func(txn *Txn, bytes int) []byte {
			txn.Set("v", strings.Repeat("x", bytes))
			return nil
		}},
		"an entry's key": {false, MaxEntryKeyBytes, func(txn *Txn, bytes int) []byte {
			txn.Set(strings.Repeat("x", bytes), "1")
			return nil
		}},
	} {
		for _, bytes := range []int{c.limit, c.limit + 1} {
			_, writes, err := run(t.Context(), c.readOnly, func(_ context.Context, txn *Txn) []byte { return c.use(txn, bytes) })
			if over := bytes > c.limit; over != errors.Is(err, region.ErrInvalid) || !over && err != nil || over && writes > 0 {
				t.Errorf("%s of %d bytes: %v, with %d writes", name, bytes, err, writes)
			}
		}
	}
}

func TestASlowMethodIsChargedWhatItComputes(t *testing.T) {
	const work = 4 * slowRun
	h := NewHandler("t", "m", true, func(context.Context, *Txn, []byte) ([]byte, error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		for before := threadTime(); threadTime()-before < work; {
		}
		return nil, nil
	})
	var outcome Outcome
	for range 4 {
		outcome, _ = h.Run(t.Context(), NewTxn("k", time.Now(), 0, nil), nil)
	}
	if outcome.CPU < work/2 {
		t.Errorf("%v of work count as %v", work, outcome.CPU)
	}
}
