package coord_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// patience only turns a hang into a message. It is shorter than longSession, so a test that passes
// has not waited for such a session to expire.
const (
	patience    = 45 * time.Second
	longSession = time.Minute
)

// The suite that both coordinators pass. Each call of connect starts another session.
var suite = map[string]func(t *testing.T, connect func() coord.Coordinator){
	"members are listed in order until they close": func(t *testing.T, connect func() coord.Coordinator) {
		a, b, reader := connect(), connect(), connect()
		master := coord.Member{Role: coord.RoleMaster, Server: "[::1]:9", HTTP: "[::1]:80", Version: "v1"}
		register(t, a, server("b:1"))
		register(t, a, master)
		register(t, b, server("a:1"))
		if view, _ := b.View(); !slices.Contains(view.Members, server("a:1")) {
			t.Errorf("Register returned before the view showed the member: %+v", view)
		}
		awaitMembers(t, reader, master, server("a:1"), server("b:1"))
		must(t, a.Close())
		awaitMembers(t, reader, server("a:1"))
	},
	"a restart takes the place of an incarnation that has not expired": func(t *testing.T, connect func() coord.Coordinator) {
		old, restarted := connect(), connect()
		register(t, old, server("a:1"))
		lost, _ := campaign(t, old, "a:1")
		upgraded := coord.Member{Role: coord.RoleRegionServer, Server: "a:1", Version: "v2"}
		register(t, restarted, upgraded)
		stillLost, _ := campaign(t, restarted, "a:1")
		receive(t, lost)
		must(t, old.Close())
		if view, _ := connect().View(); view.Master != "a:1" || !slices.Equal(view.Members, []coord.Member{upgraded}) || isClosed(stillLost) {
			t.Errorf("the end of the old incarnation disturbed the new: %+v", view)
		}
	},
	"a standby deposes only the master that it names": func(t *testing.T, connect func() coord.Coordinator) {
		leader, standby := connect(), connect()
		lost, _ := campaign(t, leader, "a:1")
		won := campaignLater(t, standby, "b:1")
		await(t, standby, func(v coord.View) bool { return v.Master == "a:1" })
		standby.Depose("c:1")
		if register(t, standby, server("b:1")); isClosed(lost) {
			t.Fatal("another master was deposed")
		}
		for limit := bounded(t); !isClosed(lost) && limit.Err() == nil; <-time.After(10 * time.Millisecond) {
			standby.Depose("a:1") // Its campaign may not have begun.
		}
		receive(t, won)
	},
	"the root pointer never lowers its epoch": func(t *testing.T, connect func() coord.Coordinator) {
		var writers sync.WaitGroup
		for epoch := range uint64(6) {
			c := connect()
			writers.Go(func() {
				if err := c.SetRoot(bounded(t), pointer(epoch+1)); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		late := connect()
		must(t, late.SetRoot(bounded(t), pointer(3)))
		if view, _ := late.View(); view.Root != pointer(6) {
			t.Errorf("the pointer is %+v, want %+v", view.Root, pointer(6))
		}
	},
	"a standby leads after a resignation and after a close": func(t *testing.T, connect func() coord.Coordinator) {
		a, b := connect(), connect()
		lost, resign := campaign(t, a, "a:1")
		await(t, b, func(v coord.View) bool { return v.Master == "a:1" })
		elected := campaignLater(t, b, "b:1")
		resign()
		resign()
		receive(t, lost)
		lost = receive(t, elected)
		await(t, a, func(v coord.View) bool { return v.Master == "b:1" })

		elected = campaignLater(t, a, "a:1")
		must(t, b.Close())
		receive(t, lost)
		receive(t, elected)
	},
	"a campaign that was given up wins nothing": func(t *testing.T, connect func() coord.Coordinator) {
		a, b, c := connect(), connect(), connect()
		_, resign := campaign(t, a, "a:1")
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, _, err := b.Campaign(ctx, "b:1"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a second master's campaign returned %v, want it to run out of time", err)
		}
		resign()
		_, resign = campaign(t, c, "c:1")
		resign()
		campaign(t, b, "b:1")
	},
	"a session runs one campaign at a time": func(t *testing.T, connect func() coord.Coordinator) {
		c := connect()
		campaign(t, c, "a:1")
		if _, _, err := c.Campaign(bounded(t), "b:1"); !errors.Is(err, region.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
	},
	"a closed session is unavailable": func(t *testing.T, connect func() coord.Coordinator) {
		c := connect()
		must(t, c.Close())
		_, _, err := c.Campaign(bounded(t), "a:1")
		for _, err := range []error{err, c.Register(bounded(t), server("a:1")), c.SetRoot(bounded(t), pointer(1))} {
			if !errors.Is(err, region.ErrUnavailable) {
				t.Errorf("got %v, want ErrUnavailable", err)
			}
		}
		if view, _ := c.View(); view.Connected {
			t.Error("its view is still connected")
		}
	},
}

func TestEmbedded(t *testing.T) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				hub := coord.NewEmbedded()
				test(t, hub.Session)
			})
		})
	}
}

func TestZooKeeper(t *testing.T) {
	t.Parallel()
	ensemble, paths := fixture.ZooKeeper(t), 0
	for _, tests := range []map[string]func(*testing.T, string){onZooKeeper(), zooKeeperOnly} {
		for name, test := range tests {
			paths++
			t.Run(name, func(t *testing.T) { test(t, ensemble.Address()+"/clusters/"+strconv.Itoa(paths)) })
		}
	}
}

func onZooKeeper() map[string]func(*testing.T, string) {
	tests := map[string]func(*testing.T, string){}
	for name, test := range suite {
		tests[name] = func(t *testing.T, address string) {
			test(t, func() coord.Coordinator { return dial(t, address, coord.Options{SessionTimeout: longSession}) })
		}
	}
	return tests
}

func server(address string) coord.Member {
	return coord.Member{Role: coord.RoleRegionServer, Server: address}
}

func pointer(epoch uint64) root.Pointer {
	return root.Pointer{Server: "root:" + strconv.FormatUint(epoch, 10), StartCode: 7, Epoch: epoch}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func dial(t *testing.T, address string, options coord.Options) *coord.ZooKeeper {
	t.Helper()
	z, err := coord.Dial(bounded(t), address, options)
	must(t, err)
	t.Cleanup(func() { must(t, z.Close()) })
	return z
}

func register(t *testing.T, c coord.Coordinator, m coord.Member) {
	t.Helper()
	must(t, c.Register(bounded(t), m))
}

func campaign(t *testing.T, c coord.Coordinator, server string) (lost <-chan struct{}, resign func()) {
	t.Helper()
	lost, resign, err := c.Campaign(bounded(t), server)
	must(t, err)
	return lost, resign
}

// campaignLater delivers the campaign's lost channel once it has won.
func campaignLater(t *testing.T, c coord.Coordinator, server string) <-chan (<-chan struct{}) {
	elected := make(chan (<-chan struct{}), 1)
	go func() {
		if lost, _, err := c.Campaign(t.Context(), server); err == nil {
			elected <- lost
		}
	}()
	return elected
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatal("it never happened")
	}
	return value
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func await(t *testing.T, c coord.Coordinator, holds func(coord.View) bool) coord.View {
	t.Helper()
	for limit := time.After(patience); ; {
		view, changed := c.View()
		if holds(view) {
			return view
		}
		select {
		case <-changed:
		case <-limit:
			t.Fatalf("the view stays at %+v", view)
		}
	}
}

func awaitMembers(t *testing.T, c coord.Coordinator, members ...coord.Member) {
	t.Helper()
	await(t, c, func(v coord.View) bool { return v.Connected && slices.Equal(v.Members, members) })
}
