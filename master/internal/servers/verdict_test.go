package servers

import (
	"cmp"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/member/probe"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func TestVerdicts(t *testing.T) {
	const session, ms = 6 * time.Second, time.Millisecond
	var (
		registered = coord.View{Connected: true, Members: []coord.Member{{Server: "a:1"}}}
		expired    = coord.View{Connected: true, Members: []coord.Member{{Server: "b:1"}}}
		cutOff     = coord.View{}
	)
	commanded := func(s *Server) { s.mailbox.post(&wire.Command{}, func() *wire.Mark { return &wire.Mark{} }) }
	called := func(after time.Duration) func(*Server) {
		return func(s *Server) { s.status.unanswered = s.status.heard.Add(after) }
	}
	holding := func(table string) func(*Server) {
		return func(s *Server) { s.status.Load.Regions = map[string]int{table: 1} }
	}
	lapsed := func(d time.Duration) func(*Server) { return func(s *Server) { s.status.lapsed = d } }
	now := time.Now()
	reach := func(outcome probe.Outcome, lasted time.Duration) func(*Server) {
		return func(s *Server) {
			s.status.reach, s.status.reachSince, s.status.Load.Total = outcome, now.Add(-lasted), 1
		}
	}
	hungUp := func(ago time.Duration) func(*Server) { return func(s *Server) { s.status.hungUp = now.Add(-ago) } }
	cannotWrite := func(own bool) func(*Server) {
		return func(s *Server) {
			s.status.storeFault, s.status.faultIsOwn, s.status.Load.Total = "cannot write", own, 1
		}
	}
	unfit := func(s *Server) { s.status.unfit, s.status.Load.Total = "refuses every method", 1 }
	displaced := func(s *Server) { s.status.reach, s.status.displaced = probe.Answers, true }

	for name, c := range map[string]struct {
		group       string
		silence     time.Duration
		view        coord.View
		busy, alone bool
		is          func(*Server)
		want        string
	}{
		"lapsed, as are its peers":             {group: "g", alone: true, is: lapsed(time.Hour)},
		"its port refuses":                     {view: registered, is: reach(probe.Refuses, 0), want: "its port refuses connections"},
		"silent, and nobody has been asked":    {silence: session, view: registered, is: reach(probe.Unknown, session)},
		"silent, and others reach it":          {silence: session, view: registered, is: reach(probe.CutOff, session)},
		"unreachable, but heard lately":        {silence: silentAfter, view: registered, is: reach(probe.Unreachable, time.Second)},
		"unreachable and silent":               {silence: silentAfter + ms, view: registered, is: reach(probe.Unreachable, time.Second), want: "it is silent, and others cannot reach it either"},
		"it polls, and cannot be called":       {view: registered, is: reach(probe.Unreachable, uselessAfter+ms), want: "it polls, but nobody can call it"},
		"it polls, and another has its port":   {view: registered, is: displaced},
		"silent, and another has its port":     {silence: silentAfter + ms, view: registered, is: displaced, want: "another process has its address"},
		"unfit, as are its peers":              {view: registered, alone: true, is: unfit},
		"only it is unfit":                     {view: registered, is: unfit, want: "it refuses every method"},
		"nobody can write":                     {view: registered, is: cannotWrite(false)},
		"only it cannot write":                 {view: registered, is: cannotWrite(true), want: "it cannot write; others can"},
		"in a group, has just hung up":         {group: "g", silence: time.Second, is: hungUp(reopenWithin)},
		"in a group, has not called again":     {group: "g", silence: time.Second, is: hungUp(reopenWithin + ms), want: "it has hung up"},
		"built in, has hung up":                {silence: time.Second, view: registered, is: hungUp(time.Second)},
		"a server that calls":                  {view: registered, busy: true, is: commanded},
		"in a group, lapsed for its session":   {group: "g", is: lapsed(session)},
		"of the row store, lapsed for longer":  {view: registered, is: lapsed(session + ms)},
		"in a group, lapsed for longer":        {group: "g", is: lapsed(session + ms), want: "it cannot renew its lease, though others can"},
		"in a group, silent for its session":   {group: "g", silence: session, view: expired, busy: true, is: commanded},
		"in a group, silent for longer":        {group: "g", silence: session + ms, want: "its heartbeats have stopped"},
		"it has lost only ZooKeeper":           {silence: silentAfter, view: expired},
		"silent, and its session has ended":    {silence: silentAfter + ms, view: expired, want: "its session has ended"},
		"the master has lost ZooKeeper":        {silence: time.Hour, view: cutOff},
		"silent, with nothing to be told":      {silence: time.Hour, view: registered, is: holding(region.RootTable)},
		"a command has waited two sessions":    {silence: 2 * session, view: registered, is: commanded},
		"a command has waited longer":          {silence: 2*session + ms, view: registered, is: commanded, want: "it does not take commands"},
		"called since it was heard":            {silence: time.Hour, view: registered, is: called(ms), want: "it does not answer the master's calls"},
		"heard since it was called":            {silence: time.Hour, view: registered, is: called(-ms)},
		"a job runs, and it has a user's rows": {silence: time.Hour, view: registered, busy: true, is: holding("t")},
		"a job runs, and it has the history":   {silence: time.Hour, view: registered, busy: true, is: holding(region.HistoryTable)},
		"a job runs, and it has the catalog": {
			silence: time.Hour, view: registered, busy: true, is: holding(region.CatalogTable), want: "changes wait for the system tables that it may hold",
		},
		"a job runs, and it has never said what it has": {
			silence: time.Hour, view: registered, busy: true, is: func(s *Server) { s.status.Polled = false }, want: "changes wait for the system tables that it may hold",
		},
	} {
		s := newServer(c.group == "", &wire.ServerRecord{Server: "a:1", Group: c.group, SessionTimeoutMillis: uint64(session.Milliseconds())})
		if s.status.Polled = true; c.is != nil {
			c.is(s)
		}
		at := situation{now: now, silence: c.silence, expired: c.view.Connected && c.view.Members[0].Server != s.Name, busy: c.busy, peerServes: !c.alone}
		if got := cmp.Or(verdict(Snapshot{s, s.status}, at), suspicion(Snapshot{s, s.status}, at)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSuspicionsAreHeldBackWhileMostOfAGroupIsSilent(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		members, silent int
		want            bool
	}{{1, 1, false}, {2, 1, false}, {2, 2, true}, {3, 2, true}, {4, 2, false}, {100, 51, true}} {
		live := []Snapshot{{&Server{Group: "other"}, Status{heard: now}}}
		for i := range c.members {
			s := Snapshot{&Server{}, Status{heard: now}}
			if i < c.silent {
				s.heard = now.Add(-silentAfter)
			}
			live = append(live, s)
		}
		if got := mostlySuspect(live, "", now); got != c.want {
			t.Errorf("%d of %d are silent: got %v", c.silent, c.members, got)
		}
	}
}
