package servers

import (
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/coord"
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

	for name, c := range map[string]struct {
		group   string
		silence time.Duration
		view    coord.View
		busy    bool
		is      func(*Server)
		want    string
	}{
		"a server that calls":                  {view: registered, busy: true, is: commanded},
		"lapsed for its session":               {view: registered, is: lapsed(session)},
		"lapsed for longer":                    {view: registered, is: lapsed(session + ms), want: "it cannot renew its lease"},
		"in a group, lapsed for longer":        {group: "g", is: lapsed(session + ms), want: "it cannot renew its lease"},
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
		if got := verdict(Snapshot{s, s.status}, c.silence, c.view, c.busy); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
