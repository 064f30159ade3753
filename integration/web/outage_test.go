package web

import (
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/region"
)

func TestThePageThroughOutagesOfProcesses(t *testing.T) {
	t.Parallel()
	b, ctx := startBrowser(t), t.Context()
	binary, err := fleet.Build(ctx, t.TempDir())
	must(t, err)
	f, web := &fleet.Fleet{T: t, Binary: binary, ZK: fixture.ZooKeeper(t).Address(), Store: t.TempDir(), Flags: []string{"--session-timeout", "2s"}}, fixture.FreeAddress(t)
	started := f.Start(1, 2)
	victim, frozen, master := started[0], started[1], started[2]
	host := f.Launch("regionserver", "--http", web, "--zone", "east", "--weight", "2", "--followers=false")
	f.Await(host)
	admin := harness.At(f.T, f.ZK).Admin()
	_, err = admin.PauseBalancer(ctx)
	must(t, err)
	must(t, admin.CreateTable(ctx, "t", client.TableSpec{}))
	move := func(table string, to *fleet.Process) {
		_, err := admin.Move(ctx, table, "", to.Address)
		must(t, err)
	}
	move("t", victim)
	b.do(chromedp.Navigate("http://" + web + "/#table=t&key=k"))
	b.awaitText("#verdict", "k of t is on "+victim.Address)
	b.awaitText("#servers", "zone east · weight 2")

	b.run("a dead server's key is soon on another", func(b browser) {
		victim.Kill()
		b.await(`/is on .*\. The/.test(verdict.textContent) && !verdict.textContent.includes(%s) && !verdict.querySelector(".bad")`, victim.Address)
		b.awaitText("#history", "failover")
		b.awaitText("#health", "2 region servers up")
	})
	b.run("with no master it says so, and still traces a key", func(b browser) {
		move(region.RootTable, host)
		move(region.MetaTable, frozen)
		move("t", host)
		master.Kill()
		b.awaitText("#notices", "There is no master")
		b.trace("t", "other")
		b.awaitText("#verdict", "other of t is on "+host.Address+". ")
	})
	b.run("a hop that does not answer is named", func(b browser) {
		frozen.Signal(syscall.SIGSTOP)
		b.trace("t", "third")
		b.awaitText("#verdict", ".META. does not answer")
		b.awaitText(".level.failed", frozen.Address)
	})
}
