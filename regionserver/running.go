package regionserver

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
// its region in a seat that its own goroutine is likely to have to itself, and a close looks at all
// the seats. Only a call whose seat is taken adds to the region's count. A call announces itself and
// then looks whether the region is closing; a close does the opposite; so one always sees the other.
type running struct {
	seats   [stripe.Count]seat
	left    wait.Signal // a call has left a region that is closing
	cutoffs cutoffs
}

type seat struct {
	_      [24]byte
	region atomic.Pointer[owned]
	serial uint32        // of the calls that have sat here; the sitter's to write
	spare  []callContext // the sitter's too
}

// enter announces a call, which must then leave, even if the region is closing. Serials tell the meter which calls to count.
func (r *running) enter(o *owned) (taken *seat, serial uint32) {
	if s := &r.seats[stripe.Mine()]; s.region.CompareAndSwap(nil, o) {
		s.serial++
		return s, s.serial
	}
	o.gate.Add(1)
	return nil, rand.Uint32()
}

func (r *running) leave(o *owned, taken *seat) {
	if taken != nil {
		taken.region.Store(nil)
	} else {
		o.gate.Add(^uint32(0))
	}
	if o.closing() {
		r.left.Notify()
	}
}

// seated yields the region of each call that has a seat.
func (r *running) seated() iter.Seq[*owned] {
	return func(yield func(*owned) bool) {
		for i := range r.seats {
			if o := r.seats[i].region.Load(); o != nil && !yield(o) {
				return
			}
		}
	}
}

// hasUnseated reports whether a call that found no seat is running.
func (o *owned) hasUnseated() bool { return o.gate.Load()&^(gateClosing|gateCut) != 0 }

func (r *running) has(o *owned) bool {
	for other := range r.seated() {
		if other == o {
			return true
		}
	}
	return o.hasUnseated()
}

// drain waits for the calls that entered a region before it was shut, and cancels those that outlast grace.
func (r *running) drain(o *owned, grace time.Duration) {
	defer r.cutoffs.cut(o, true)
	if r.has(o) {
		r.cutoffs.cut(o, false)
		defer time.AfterFunc(grace, func() { r.cutoffs.cut(o, true) }).Stop()
	}
	for r.has(o) {
		if left := r.left.Next(); r.has(o) {
			<-left
		}
	}
}
