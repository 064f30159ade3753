package partition

import (
	"context"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/integration/harness/relay"
)

// proxies is a network in which every party is reached through a relay on loopback. A party has one
// address for all its callers, so the relay asks /proc which process is calling.
type proxies struct {
	t       *testing.T
	callers callers
	outage  atomic.Pointer[outage] // nil while all is well
}

// An outage is the cut of the links between one party and some others.
type outage struct {
	links  map[party]map[party]bool // in both directions
	healed chan struct{}
}

func newProxies(t *testing.T) *proxies {
	return &proxies{t: t, callers: callers{parties: map[int]party{os.Getpid(): clients}}}
}

func (p *proxies) listen() net.Listener {
	listener, err := new(net.ListenConfig).Listen(p.t.Context(), "tcp", "127.0.0.1:0")
	must(p.t, err)
	return listener
}

func (p *proxies) expose(name party, address string) string {
	listener := p.listen()
	relay.Start(p.t, listener, address, p.gatesTo(name))
	return listener.Addr().String()
}

func (p *proxies) launch(f *fleet.Fleet, name party, role string) *fleet.Process {
	listener := p.listen()
	// The relay's port is free at another loopback address, and nobody else has a reason to take it.
	behind := fmt.Sprint("127.0.0.2:", listener.Addr().(*net.TCPAddr).Port)
	relay.Start(p.t, listener, behind, p.gatesTo(name))
	process := f.Launch(role, "--listen", behind, "--advertise", listener.Addr().String())
	p.callers.add(process.PID(), name)
	return process
}

func (p *proxies) cut(_ *testing.T, one party, others ...party) (heal func()) {
	o := &outage{links: map[party]map[party]bool{one: {}}, healed: make(chan struct{})}
	for _, other := range others {
		o.links[one][other], o.links[other] = true, map[party]bool{one: true}
	}
	p.outage.Store(o)
	return func() {
		p.outage.Store(nil)
		close(o.healed)
	}
}

func (p *proxies) gatesTo(callee party) func(net.Conn) relay.Gate {
	return func(conn net.Conn) relay.Gate {
		accepted := time.Now()
		caller := sync.OnceValue(func() party { return p.callers.of(conn, accepted) })
		return func(ctx context.Context) {
			o := p.outage.Load()
			// A caller that has hung up cannot be told any more, and may be one that is cut off.
			if o != nil && len(o.links[callee]) > 0 && (caller() == "" || o.links[callee][caller()]) {
				select {
				case <-o.healed:
				case <-ctx.Done():
				}
			}
		}
	}
}
