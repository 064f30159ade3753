package member

import (
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/rootmeta/rootmeta/internal/base/stripe"
	"github.com/rootmeta/rootmeta/region"
)

func TestADrainWaitsForCallsWithSlotsAndWithout(t *testing.T) {
	for _, slottedLast := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var calls running
			o, other := newOwned(route("", "m", 1), nil), newOwned(route("m", "", 2), nil)
			first, _ := calls.enter(o)
			for i := range stripe.Count {
				calls.slots[i].region.CompareAndSwap(nil, other)
			}
			second, _ := calls.enter(o)
			if first == nil || second != nil {
				t.Fatalf("the calls got slots %p and %p, want one and none", first, second)
			}
			if slottedLast {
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
	if region, slot := unsafe.Sizeof(owned{}), unsafe.Sizeof(slot{}); region > 64 || slot > 64 {
		t.Errorf("a region takes %d bytes and a slot %d", region, slot)
	}
}

func route(start, end string, epoch uint64) region.Route {
	return region.Route{Region: region.Region{Table: "t", UID: "u", Range: region.Range{Start: start, End: end}, ID: epoch}, Epoch: epoch}
}
