package servers

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/member/probe"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// examineEvery is how often a server that polls as it should is called.
	examineEvery = 2 * time.Second
	// A peer shows that the store is well by a read and a write within peerPatience. The suspect has twice as long.
	peerPatience = member.ProbeTimeout / 2
)

// due reports whether a built-in server should be called.
func (s Snapshot) due(now time.Time) bool {
	since := now.Sub(s.examined)
	doubted := !s.Polled || !s.hungUp.IsZero() || now.After(s.expected) || s.reach != probe.Answers
	return s.hungUp.After(s.examined) || now.Sub(s.hungUp) < watchEvery && since >= retryProbeAfter || doubted && since >= watchEvery || since >= examineEvery
}

// retryProbeAfter is short, since a process that dies closes its connections a moment before its port.
const retryProbeAfter = 3 * time.Millisecond

// examine finds out who, if anybody, answers at a server's address.
func (d *Detector) examine(ctx context.Context, s *Server, witnesses []string) {
	began := time.Now()
	found := probe.Examine(ctx, d.pool, s.Name, witnesses)
	node := found.Node
	d.roster.update(s, func(status *Status) {
		if status.reach != found.Outcome {
			status.reach, status.reachSince = found.Outcome, began
		}
		// A server that has yet to join gives no start code.
		status.displaced = node != nil && (node.GetRole() != coord.RoleRegionServer || node.GetStartCode() != 0 && node.GetStartCode() != s.StartCode)
		status.examining, status.examined = false, began
	})
	switch found.Outcome {
	case probe.Answers:
		d.roster.unreachable.Remove(s.Name)
	case probe.Unreachable, probe.CutOff:
		if status := d.roster.StatusOf(s); status.heard.After(status.reachSince) { // Otherwise it may just be dead, and its successor is well.
			d.roster.unreachable.Add(s.Name, struct{}{})
		}
	case probe.Refuses, probe.Unknown:
	}
	if status := d.roster.StatusOf(s); found.Outcome == probe.Refuses || time.Since(status.hungUp) < watchEvery && wait.Sleep(ctx, retryProbeAfter) == nil {
		d.roster.doubted.Notify()
	}
}

// blame finds out whether a server's trouble with the store is its own: whether it still has it just after a peer has none.
func (d *Detector) blame(ctx context.Context, s, peer *Server) {
	own := d.probeStore(ctx, peer, peerPatience).passed && d.probeStore(ctx, s, 2*member.ProbeTimeout).failed
	d.roster.update(s, func(status *Status) { status.faultIsOwn = own && status.storeFault != "" })
	_ = wait.Sleep(ctx, time.Second) // At the end of the term nothing follows.
	d.roster.update(s, func(status *Status) { status.blaming = false })
}

// A trial of the store has neither passed nor failed if the server has not answered.
type trial struct{ passed, failed bool }

func (d *Detector) probeStore(ctx context.Context, s *Server, patience time.Duration) trial {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, err := d.roster.Commands.send(ctx, s.StartCode, &wire.Command{Command: &wire.Command_ProbeStore{ProbeStore: &wire.ProbeStore{}}})
	failed := len(result.GetFailures()) > 0
	return trial{passed: err == nil && !failed, failed: failed}
}
