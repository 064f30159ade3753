// Package ticket tells a delivery of messages that is recent from one that was delayed, with no clock.
//
// A receiver knows a repeat by the sender's mark, but marks are forgotten. Say that A reads message 5 from its outbox and
// sends it twice. The first copy is taken, A removes the message and has the mark forgotten, and the second copy then arrives.
// It must not pass for new. Nor may one from a deposed owner of A, which still has the message in its copy of the outbox.
//
// So the receiver's server has a [Gate], which counts what it forgets, and gives out that count as a ticket. A sender takes a
// ticket, then confirms that it is still an owner, and only then reads its outbox. If a message is there, its mark had not
// been forgotten when the ticket was given. A delivery that finds no mark is therefore new, unless the gate has forgotten one of
// that pair's since its ticket. Then it is refused, and the sender starts again with a later ticket.
//
// integration/proofs/models/delivery.pml is this argument for a model checker.
package ticket

import (
	"context"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// Pairs share this many slots. One that is refused for another's sake is only tried again.
const slots = 1 << 16

// A Gate is one server's memory of the marks that it has forgotten. It is safe for concurrent use.
type Gate struct {
	process uint64
	seed    maphash.Seed
	count   atomic.Uint64

	mu        sync.Mutex
	forgotten []uint64 // by slot, the count at the last; nil until there is one
}

// NewGate returns a gate that takes no other's tickets.
func NewGate() *Gate { return &Gate{process: rand.Uint64() | 1, seed: maphash.MakeSeed()} }

// Ticket returns the latest.
func (g *Gate) Ticket() *wire.Ticket { return &wire.Ticket{Process: g.process, Count: g.count.Load()} }

// Begin returns a count that is above every ticket so far. A region needs one from after its claim, since the
// gate knows nothing of what the region's earlier owners forgot.
func (g *Gate) Begin() uint64 { return g.count.Add(1) }

func (g *Gate) slot(from *wire.Sender, to string) uint64 {
	return (maphash.Bytes(g.seed, from.GetKey()) + 31*maphash.String(g.seed, to)) % slots
}

// Forget is for the receiver's turn, before the removal of the mark can be seen.
func (g *Gate) Forget(from *wire.Sender, to string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.forgotten == nil {
		g.forgotten = make([]uint64, slots)
	}
	g.forgotten[g.slot(from, to)] = g.count.Add(1)
}

// Recent reports whether no mark of a pair can have been forgotten since a ticket. It is for the receiver's turn,
// in a region that has begun at that count.
func (g *Gate) Recent(t *wire.Ticket, begun uint64, from *wire.Sender, to string) bool {
	if t.GetProcess() != g.process || t.GetCount() < begun {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.forgotten == nil || g.forgotten[g.slot(from, to)] <= t.GetCount()
}

// maxServers bounds a wallet, as servers come and go under new names.
const maxServers = 4096

// A Wallet is the tickets that one server may use. It is safe for concurrent use.
type Wallet struct {
	// Confirm returns nil if the server had not been declared dead when it was called.
	Confirm func(context.Context) error

	mu      sync.Mutex
	tickets atomic.Pointer[map[string]*wire.Ticket]
}

// Tickets returns them by server. They are good for whatever is read afterwards, of a region that is still open here after that.
func (w *Wallet) Tickets() map[string]*wire.Ticket {
	if tickets := w.tickets.Load(); tickets != nil {
		return *tickets
	}
	return nil
}

// Add takes a ticket that a server has given.
func (w *Wallet) Add(ctx context.Context, server string, t *wire.Ticket) error {
	news := func() bool {
		held := w.Tickets()[server]
		return held.GetProcess() != t.GetProcess() || held.GetCount() < t.GetCount()
	}
	if !news() {
		return nil
	}
	if err := w.Confirm(ctx); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if news() {
		tickets := map[string]*wire.Ticket{}
		if len(w.Tickets()) < maxServers {
			maps.Copy(tickets, w.Tickets())
		}
		tickets[server] = t
		w.tickets.Store(&tickets)
	}
	return nil
}
