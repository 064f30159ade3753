package bridge

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rootmeta/rootmeta/integration/harness/relay"
)

const (
	// subnet is reserved for documentation, and no namespace here has a route beyond it.
	subnet = "192.0.2."
	// nobody is a hardware address that no interface has. What is sent to it is lost, and neither side is told.
	nobody = "02:00:00:00:00:00"
)

// A Bridge is a network in which every party has a namespace of its own, with one interface, eth0.
// The test's own namespace holds the bridge that joins them. Its methods are for one goroutine at a time.
type Bridge[Party ~string] struct {
	t     *testing.T
	own   *Host
	hosts map[Party]*Host
}

// A Host is the namespace of one party.
type Host struct {
	IP string

	namespace *os.File
	cuts      map[*Host]int // how many are in force
}

// New builds a bridge in a process that is [Isolated], which is the party named own.
func New[Party ~string](t *testing.T, own Party) *Bridge[Party] {
	if !Isolated() {
		t.Fatal("a bridge needs a network namespace of its own")
	}
	b := &Bridge[Party]{t: t, hosts: map[Party]*Host{}}
	// A bridge with no hardware address of its own takes a new one as ports are added.
	must(t, ip(t.Context(), nil, "link add eth0 address 02:00:00:00:00:01 type bridge"))
	b.own = b.configure(own, b.openNamespace(func() error { return nil }))
	return b
}

// A thread that has entered a namespace has to end, and the main thread cannot. So that one is kept for main.
func init() { runtime.LockOSThread() }

// onThread calls enter and then f on a thread that ends with them.
func onThread(enter, f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := enter()
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}

// openNamespace returns the network namespace that enter leads to. It lasts as long as the test.
func (b *Bridge[Party]) openNamespace(enter func() error) (namespace *os.File) {
	must(b.t, onThread(enter, func() (err error) {
		namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	}))
	b.t.Cleanup(func() { _ = namespace.Close() })
	return namespace
}

func (b *Bridge[Party]) configure(name Party, namespace *os.File) *Host {
	h := &Host{IP: fmt.Sprint(subnet, len(b.hosts)+1), namespace: namespace, cuts: map[*Host]int{}}
	must(b.t, h.run("link set lo up", "address add "+h.IP+"/24 dev eth0", "link set eth0 up"))
	b.hosts[name] = h
	return h
}

// Host returns a party's host, which it makes the first time.
func (b *Bridge[Party]) Host(name Party) *Host {
	if b.hosts[name] == nil {
		namespace := b.openNamespace(func() error { return unix.Unshare(unix.CLONE_NEWNET) })
		must(b.t, b.own.run(
			fmt.Sprintf("link add name %s type veth peer name eth0 netns /proc/%d/fd/%d", name, os.Getpid(), namespace.Fd()),
			fmt.Sprintf("link set dev %s master eth0 up", name)))
		b.configure(name, namespace)
	}
	return b.hosts[name]
}

// Enter moves the calling thread to the host.
func (h *Host) Enter() error { return unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET) }

func (h *Host) run(commands ...string) error {
	return onThread(h.Enter, func() error { return ip(context.Background(), nil, commands...) })
}

// Listen listens on a free port of a party's host.
func (b *Bridge[Party]) Listen(name Party) (listener net.Listener) {
	h := b.Host(name)
	must(b.t, onThread(h.Enter, func() (err error) { // A socket stays in the namespace where it was made.
		listener, err = new(net.ListenConfig).Listen(b.t.Context(), "tcp", net.JoinHostPort(h.IP, "0"))
		return err
	}))
	return listener
}

// Expose returns the address on a party's host at which all reach a program that listens on the test's loopback.
func (b *Bridge[Party]) Expose(name Party, address string) string {
	listener := b.Listen(name)
	relay.Start(b.t, listener, address, relay.AlwaysOpen)
	return listener.Addr().String()
}

// Cut drops every packet between one party and some others, without a word. Cuts may overlap.
func (b *Bridge[Party]) Cut(t *testing.T, one Party, others ...Party) (heal func()) {
	count := func(change int) {
		for near, far := range b.links(one, others) {
			if near.cuts[far] += change; near.cuts[far] > 0 {
				must(t, near.run("neighbour replace "+far.IP+" dev eth0 nud permanent lladdr "+nobody))
			} else {
				must(t, near.run("neighbour delete "+far.IP+" dev eth0"))
			}
		}
	}
	count(1)
	return func() { count(-1) }
}

// Deafen keeps anybody from calling a party at a port, without a word. It can still call them.
func (b *Bridge[Party]) Deafen(name Party, port string) (heal func()) {
	return b.lose(name, "sport "+port)
}

// Mute keeps a party from calling anybody at a port, without a word. They can still call it.
func (b *Bridge[Party]) Mute(name Party, port string) (heal func()) {
	return b.lose(name, "dport "+port)
}

// lose sends some of a party's packets to a gateway that is not there.
func (b *Bridge[Party]) lose(name Party, selector string) (heal func()) {
	const gateway, table = subnet + "254", "100"
	h, rule := b.hosts[name], " ipproto tcp "+selector+" lookup "+table
	must(b.t, h.run("neighbour replace "+gateway+" dev eth0 nud permanent lladdr "+nobody, "route replace default via "+gateway+" table "+table, "rule add"+rule))
	return func() { must(b.t, h.run("rule delete"+rule)) }
}

// links yields each link in both directions.
func (b *Bridge[Party]) links(one Party, others []Party) iter.Seq2[*Host, *Host] {
	return func(yield func(near, far *Host) bool) {
		for _, other := range others {
			if !yield(b.hosts[one], b.hosts[other]) || !yield(b.hosts[other], b.hosts[one]) {
				return
			}
		}
	}
}

// Retransmitting reports whether a connection between one party and the others is sending again what was lost.
func (b *Bridge[Party]) Retransmitting(one Party, others ...Party) bool {
	const remoteField, retransmitsField = 2, 6
	for near, far := range b.links(one, others) {
		var sockets []byte
		must(b.t, onThread(near.Enter, func() (err error) {
			sockets, err = os.ReadFile("/proc/thread-self/net/tcp")
			return err
		}))
		remote := fmt.Sprintf("%08X:", binary.NativeEndian.Uint32(net.ParseIP(far.IP).To4()))
		for line := range strings.Lines(string(sockets)) {
			if fields := strings.Fields(line); strings.HasPrefix(fields[remoteField], remote) && fields[retransmitsField] != "00000000" {
				return true
			}
		}
	}
	return false
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
