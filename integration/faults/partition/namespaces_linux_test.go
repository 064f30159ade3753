package partition

import (
	"net"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/bridge"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
)

// namespaces is a network in which every party has a namespace of its own.
type namespaces struct{ *bridge.Bridge[party] }

func (n namespaces) expose(name party, address string) string { return n.Expose(name, address) }

func (n namespaces) launch(f *fleet.Fleet, name party, role string) *fleet.Process {
	h := n.Host(name)
	return f.LaunchIn(h.Enter, role, "--insecure", "--listen", net.JoinHostPort(h.IP, "7600"))
}

func (n namespaces) cut(t *testing.T, one party, others ...party) (heal func()) {
	return n.Cut(t, one, others...)
}
