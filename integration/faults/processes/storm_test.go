package processes

import (
	"flag"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
)

var long = flag.Bool("long", false, "run the storm on S3 too, where the slice of package soak otherwise stands in for it")

func TestStormUnderKillsAndFreezesIsLinearizable(t *testing.T) {
	for _, kind := range []string{"directory", "S3"} {
		t.Run(kind, func(t *testing.T) {
			if kind == "S3" && !*long {
				t.Skip("it runs under -long")
			}
			zk := fixture.ZooKeeperEnsemble(t, 3)
			f := newFleet(t, zk)
			if kind == "S3" {
				_, bucket := fixture.MinIO(t)
				f.Store = "s3://" + bucket + "/storm"
			}
			f.Flags = append(f.Flags, "--checkpoint-entries", "40")
			f.Start(2, 3)
			runStorm(t, f, zk)
		})
	}
}

func runStorm(t *testing.T, f *fleet.Fleet, zk *fixture.Ensemble) {
	const seed = 1
	random, observer := rand.New(rand.NewPCG(seed, 0)), harness.At(f.T, f.ZK).Client
	s, err := storm.Start(t.Context(), func() *client.Client { return harness.At(f.T, f.ZK).Client }, "t", seed, 10*time.Millisecond)
	must(t, err)
	goesOn := func(what string) {
		t.Helper()
		changes, operations := s.Changes(), s.Operations()
		harness.Eventually(t, "the storm to go on "+what, func() bool { return s.Changes() >= changes+8 && s.Operations() >= operations+20 })
	}
	pick := map[string]func() *fleet.Process{
		"a server": func() *fleet.Process { return f.Running("regionserver")[random.IntN(3)] },
		"the master": func() *fleet.Process {
			var masters []string
			harness.Eventually(t, "one master", func() bool { masters = inRole(t, observer, "master"); return len(masters) == 1 })
			return f.At(masters[0])
		},
	}
	for _, who := range []string{"a server", "the master"} {
		goesOn("before killing " + who)
		victim := pick[who]()
		victim.Kill()
		goesOn("without " + who)
		f.Await(f.Launch(victim.Role, "--listen", victim.Address))

		victim = pick[who]()
		victim.Signal(syscall.SIGSTOP)
		harness.Eventually(t, who+" to be given up", func() bool { return !isUp(t, observer, victim) })
		goesOn("with " + who + " frozen")
		victim.Signal(syscall.SIGCONT)
		harness.Eventually(t, who+" to come back by itself", func() bool { return isUp(t, observer, victim) })
	}
	zk.Stop(random.IntN(3))
	goesOn("without one ZooKeeper node")
	must(t, s.Stop(t.Context()))
}

func isUp(t *testing.T, c *client.Client, p *fleet.Process) bool {
	servers, _ := c.Admin().Status(t.Context())
	for _, s := range servers {
		if s.Server == p.Address && s.State == "up" {
			return true
		}
	}
	return false
}
