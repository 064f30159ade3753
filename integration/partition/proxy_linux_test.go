package partition

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rootmeta/rootmeta/integration/internal/fleet"
)

// mostSocketListings allows for /proc/net/tcp leaving out a line when it changes while being read.
const mostSocketListings = 3

// proxies is a network in which every party is reached through a relay on loopback. A party has one
// address for all its callers, so the relay asks /proc which process is calling.
type proxies struct {
	t *testing.T

	mu      sync.Mutex
	parties map[int]party // by process id
	outage  *outage       // nil while all is well
}

// An outage is the cut of the links between one party and some others.
type outage struct {
	links  map[party]map[party]bool // in both directions
	healed chan struct{}
}

func newProxies(t *testing.T) *proxies {
	return &proxies{t: t, parties: map[int]party{os.Getpid(): clients}}
}

func (p *proxies) listen() net.Listener {
	listener, err := new(net.ListenConfig).Listen(p.t.Context(), "tcp", "127.0.0.1:0")
	must(p.t, err)
	return listener
}

func (p *proxies) expose(name party, address string) string {
	listener := p.listen()
	relay(p.t, listener, address, p.gatesTo(name))
	return listener.Addr().String()
}

func (p *proxies) launch(f *fleet.Fleet, name party, role string) *fleet.Process {
	listener := p.listen()
	// The relay's port is free at another loopback address, and nobody else has a reason to take it.
	behind := fmt.Sprint("127.0.0.2:", listener.Addr().(*net.TCPAddr).Port)
	relay(p.t, listener, behind, p.gatesTo(name))
	process := f.Launch(role, "--listen", behind, "--advertise", listener.Addr().String())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parties[process.PID()] = name
	return process
}

func (p *proxies) cut(_ *testing.T, one party, others ...party) (heal func()) {
	o := &outage{links: map[party]map[party]bool{one: {}}, healed: make(chan struct{})}
	for _, other := range others {
		o.links[one][other], o.links[other] = true, map[party]bool{one: true}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outage = o
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.outage = nil
		close(o.healed)
	}
}

func (p *proxies) gatesTo(callee party) func(net.Conn) gate {
	return func(conn net.Conn) gate {
		caller := sync.OnceValue(func() party { return p.callerOf(conn) })
		return func(ctx context.Context) {
			p.mu.Lock()
			o := p.outage
			p.mu.Unlock()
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

// callerOf returns the party that holds the other end of a connection, or "" if none does.
func (p *proxies) callerOf(conn net.Conn) party {
	socket := farSocket(conn)
	p.mu.Lock()
	defer p.mu.Unlock()
	for pid, name := range p.parties {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, file := range files {
			if target, err := os.Readlink(file); err == nil && target == socket {
				return name
			}
		}
	}
	return ""
}

// farSocket returns how /proc names the socket at the other end of a connection on loopback.
func farSocket(conn net.Conn) string {
	const local, remote, inode = 1, 2, 9 // columns
	port := func(address net.Addr) string { return fmt.Sprintf(":%04X", address.(*net.TCPAddr).Port) }
	near, far := port(conn.LocalAddr()), port(conn.RemoteAddr())
	for range mostSocketListings {
		table, _ := os.ReadFile("/proc/net/tcp")
		for line := range strings.Lines(string(table)) {
			if !strings.Contains(line, far) {
				continue
			}
			if f := strings.Fields(line); len(f) > inode && strings.HasSuffix(f[local], far) && strings.HasSuffix(f[remote], near) && f[inode] != "0" {
				return "socket:[" + f[inode] + "]"
			}
		}
	}
	return ""
}
