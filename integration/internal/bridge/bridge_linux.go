package partition

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rootmeta/rootmeta/integration/internal/fleet"
)

const (
	// subnet is reserved for documentation, and no namespace here has a route beyond it.
	subnet = "192.0.2."
	// nobody is a hardware address that no interface has. What is sent to it is lost, and neither side is told.
	nobody = "02:00:00:00:00:00"
)

// A bridge is a network in which every party has a namespace of its own, with one interface, eth0.
// The test's own namespace, where the clients are, holds the bridge that joins them.
type bridge struct {
	t     *testing.T
	hosts map[party]*host
}

type host struct {
	namespace *os.File
	ip        string
}

func newBridge(t *testing.T) *bridge {
	interfaces, err := net.Interfaces()
	must(t, err)
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is set, but this is no new network namespace: %s is up", isolatedVariable, i.Name)
		}
	}
	b := &bridge{t: t, hosts: map[party]*host{}}
	// A bridge with no hardware address of its own takes a new one as ports are added.
	must(t, ip(t.Context(), nil, "link add eth0 address 02:00:00:00:00:01 type bridge"))
	b.configure(clients, b.openNamespace(func() error { return nil }))
	return b
}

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
func (b *bridge) openNamespace(enter func() error) (namespace *os.File) {
	must(b.t, onThread(enter, func() (err error) {
		namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	}))
	b.t.Cleanup(func() { _ = namespace.Close() })
	return namespace
}

func (b *bridge) configure(name party, namespace *os.File) {
	h := &host{namespace: namespace, ip: fmt.Sprint(subnet, len(b.hosts)+1)}
	must(b.t, h.run("link set lo up", "address add "+h.ip+"/24 dev eth0", "link set eth0 up"))
	b.hosts[name] = h
}

// host returns a party's host, which it makes the first time.
func (b *bridge) host(name party) *host {
	if b.hosts[name] == nil {
		namespace := b.openNamespace(func() error { return unix.Unshare(unix.CLONE_NEWNET) })
		must(b.t, b.hosts[clients].run(
			fmt.Sprintf("link add name %s type veth peer name eth0 netns /proc/%d/fd/%d", name, os.Getpid(), namespace.Fd()),
			fmt.Sprintf("link set dev %s master eth0 up", name)))
		b.configure(name, namespace)
	}
	return b.hosts[name]
}

// enter moves the calling thread to the host.
func (h *host) enter() error { return unix.Setns(int(h.namespace.Fd()), unix.CLONE_NEWNET) }

func (h *host) run(commands ...string) error {
	return onThread(h.enter, func() error { return ip(context.Background(), nil, commands...) })
}

func (b *bridge) expose(name party, address string) string {
	h := b.host(name)
	var listener net.Listener // A socket stays in the namespace where it was made.
	must(b.t, onThread(h.enter, func() (err error) {
		listener, err = new(net.ListenConfig).Listen(b.t.Context(), "tcp", net.JoinHostPort(h.ip, "0"))
		return err
	}))
	relay(b.t, listener, address, alwaysOpen)
	return listener.Addr().String()
}

func (b *bridge) launch(f *fleet.Fleet, name party, role string) *fleet.Process {
	h := b.host(name)
	return f.LaunchIn(h.enter, role, "--insecure", "--listen", net.JoinHostPort(h.ip, "7600"))
}

func (b *bridge) cut(t *testing.T, one party, others ...party) (heal func()) {
	eachWay := func(command string) {
		for _, other := range others {
			near, far := b.hosts[one], b.hosts[other]
			must(t, near.run(fmt.Sprintf(command, far.ip)))
			must(t, far.run(fmt.Sprintf(command, near.ip)))
		}
	}
	eachWay("neighbour replace %s dev eth0 nud permanent lladdr " + nobody)
	return func() { eachWay("neighbour delete %s dev eth0") }
}
