package member

import (
	"iter"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/stripe"
	"github.com/rootmeta/rootmeta/internal/base/wait"
)

// running knows which regions have calls in progress, so that a close can wait for them.
//
// A count in each region would pass its cache line from core to core at every call. So a call names
// its region in a slot that its own goroutine is likely to have to itself, and a close looks at all
// the slots. Only a call whose slot is taken adds to the region's count. A call announces itself and
// then looks whether the region is closing; a close does the opposite; so one always sees the other.
type running struct {
	slots   [stripe.Count]slot
	left    wait.Signal // a call has left a region that is closing
	cutoffs cutoffs
}

type slot struct {
	_      [24]byte
	region atomic.Pointer[owned]
	serial uint32        // of the calls that have had it; its holder's to write
	spare  []callContext // its holder's too
}

// enter announces a call, which must then leave, even if the region is closing. Serials tell the meter which calls to count.
func (r *running) enter(o *owned) (taken *slot, serial uint32) {
	if s := &r.slots[stripe.Mine()]; s.region.CompareAndSwap(nil, o) {
		s.serial++
		return s, s.serial
	}
	o.gate.Add(1)
	return nil, rand.Uint32()
}

func (r *running) leave(o *owned, taken *slot) {
	if taken != nil {
		taken.region.Store(nil)
	} else {
		o.gate.Add(^uint32(0))
	}
	if o.closing() {
		r.left.Notify()
	}
}

// slotted yields the region of each call that has a slot.
func (r *running) slotted() iter.Seq[*owned] {
	return func(yield func(*owned) bool) {
		for i := range r.slots {
			if o := r.slots[i].region.Load(); o != nil && !yield(o) {
				return
			}
		}
	}
}

// hasOverflow reports whether a call that found no slot is running.
func (o *owned) hasOverflow() bool { return o.gate.Load()&^(gateClosing|gateCanceled) != 0 }

func (r *running) has(o *owned) bool {
	for other := range r.slotted() {
		if other == o {
			return true
		}
	}
	return o.hasOverflow()
}

// drain waits for the calls that entered a region before it was shut, and cancels those that outlast grace.
func (r *running) drain(o *owned, grace time.Duration) {
	defer r.cutoffs.cancel(o, true)
	if r.has(o) {
		r.cutoffs.cancel(o, false)
		defer time.AfterFunc(grace, func() { r.cutoffs.cancel(o, true) }).Stop()
	}
	for r.has(o) {
		if left := r.left.Next(); r.has(o) {
			<-left
		}
	}
}
