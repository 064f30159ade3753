package servers

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/member/probe"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// One poll follows another at once. A server that dies between two hangs up on nothing, so it is probed after pollGap.
	pollGap = watchEvery / 2
	// A server that has not called for silentAfter is given nothing new.
	silentAfter = 3 * pollWait
	// reopenWithin is how long a program whose poll has been cut has to begin another.
	reopenWithin = 400 * time.Millisecond
	// A server that polls, and so is alive, has to have been of no use for this long.
	uselessAfter = 3 * time.Second
)

// A situation is what a verdict goes by, besides the server itself.
type situation struct {
	now time.Time
	// silence leaves out any time in which this master was held up.
	silence time.Duration
	// expired says that the coordinator can be reached, and does not list the server.
	expired bool
	// busy says that the master has a job running.
	busy bool
	// peerServes says that another of its group has been able to serve for a while.
	peerServes bool
}

func (at situation) lasted(since time.Time, d time.Duration) bool {
	return !since.IsZero() && at.now.Sub(since) > d
}

// verdict returns why a server is dead, if it is by a rule that rests on proof or on a long wait. A
// built-in server that has lost only ZooKeeper, or only a master with nothing to tell it, goes on serving.
func verdict(s Snapshot, at situation) string {
	switch {
	case s.lapsed > s.session && at.peerServes && !s.RowStore:
		return "it cannot renew its lease, though others can"
	case !s.RowStore && at.silence > s.session:
		return "its heartbeats have stopped"
	case !s.RowStore:
	case s.reach == probe.Refuses:
		return "its port refuses connections"
	case s.displaced && at.silence > silentAfter:
		return "another process has its address"
	case at.silence > silentAfter && at.expired:
		return "its session has ended"
	case s.reach == probe.Unreachable && at.silence > s.session:
		return "nobody can reach it"
	case s.reach == probe.CutOff && at.lasted(s.reachSince, 2*s.session) && s.unanswered.After(s.reachSince):
		return "the master cannot call it"
	case at.silence <= 2*s.session:
	case !s.mailbox.empty():
		return "it does not take commands"
	case s.unanswered.After(s.heard):
		return "it does not answer the master's calls"
	case at.busy && mayHoldSystemRegion(s):
		// Jobs look up routes and read the catalog as any client does, which notes no unanswered call.
		return "changes wait for the system tables that it may hold"
	}
	return ""
}

// suspicion is verdict by the quick rules, which the [Detector] may hold back.
func suspicion(s Snapshot, at situation) string {
	switch {
	case !s.RowStore && !s.Draining && at.lasted(s.hungUp, reopenWithin) && at.silence > reopenWithin: // One that is leaving stops polling first.
		return "it has hung up"
	case s.reach == probe.Unreachable && at.silence > max(silentAfter, s.session/4):
		return "it is silent, and others cannot reach it either"
	case s.Load.Total == 0 || !at.peerServes: // A verdict would gain nothing.
	case s.reach == probe.Unreachable && at.lasted(s.reachSince, max(uselessAfter, s.session/2)):
		return "it polls, but nobody can call it"
	case s.storeFault != "" && s.faultIsOwn:
		return "it " + s.storeFault + "; others can"
	case s.unfit != "":
		return "it " + s.unfit
	}
	return ""
}

// mostlySuspect reports whether so much of a group is out of touch at once that the fault is more likely elsewhere.
func mostlySuspect(live []Snapshot, group string, now time.Time) bool {
	members, suspects := 0, 0
	for _, s := range live {
		if s.Group == group {
			if members++; !s.hungUp.IsZero() || now.Sub(s.heard) > 2*pollWait {
				suspects++
			}
		}
	}
	return suspects > 1 && 2*suspects > members
}

func mayHoldSystemRegion(s Snapshot) bool {
	regions := s.Load.Regions
	return s.Group == "" && !s.Polled || regions[region.RootTable]+regions[region.MetaTable]+regions[region.CatalogTable] > 0
}
