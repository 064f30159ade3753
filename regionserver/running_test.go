package regionserver

import (
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/rootmeta/rootmeta/internal/base/stripe"
)

func TestADrainWaitsForCallsWithSeatsAndWithout(t *testing.T) {
	for _, seatedLast := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var calls running
			o, other := newOwned(route("", "m", 1), nil), newOwned(route("m", "", 2), nil)
			first, _ := calls.enter(o)
			for i := range stripe.Count {
				calls.seats[i].region.CompareAndSwap(nil, other)
			}
			second, _ := calls.enter(o)
			if first == nil || second != nil {
				t.Fatalf("the calls got seats %p and %p, want one and none", first, second)
			}
			if seatedLast {
				first, second = second, first
			}
			o.shut()
			drained := make(chan struct{}, 1)
			go func() {
				calls.drain(o, time.Hour)
				drained <- struct{}{}
			}()
			calls.leave(o, first)
			if synctest.Wait(); len(drained) > 0 {
				t.Error("the drain ended while a call was running")
			}
			calls.leave(o, second)
			if synctest.Wait(); len(drained) == 0 {
				t.Fatal("the drain waits for the calls of another region")
			}
		})
	}
}

func TestARegionAndASeatEachFitACacheLine(t *testing.T) {
	if region, seat := unsafe.Sizeof(owned{}), unsafe.Sizeof(seat{}); region > 64 || seat > 64 {
		t.Errorf("a region takes %d bytes and a seat %d", region, seat)
	}
}
