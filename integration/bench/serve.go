package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// idle is a program that keeps nothing for its regions.
type idle struct{}

func (idle) Open(context.Context, regionserver.Assignment) error { return nil }
func (idle) Close(context.Context, regionserver.Release) error   { return nil }

func abandon(ctx context.Context, server *regionserver.Server) {
	now, cancel := context.WithCancel(ctx)
	cancel()
	_ = server.Shutdown(now) // There is nobody to hand over to, and no Close can stick.
}

// serve joins a real cluster from this process, and times Serve around a function that does nothing.
// Its measure is two cached lookups, plus one reading of the clock before the function and one after.
// The target guards the slowest case in docs/performance.md, plus a quarter for noise.
func serve(ctx context.Context, t *trial) error {
	for _, regions := range sized(t, []int{1000, 100_000}, []int{100}) {
		if err := serveRegions(ctx, t, regions); err != nil {
			return err
		}
	}
	return nil
}

func serveRegions(ctx context.Context, t *trial, regions int) error {
	defer t.scope()()
	l, err := binaryKeys.layout(ctx, regions)
	if err != nil {
		return err
	}
	s, err := t.steadyStandalone(ctx) // The load would split the regions.
	if err != nil {
		return err
	}
	server, err := regionserver.Join(ctx, regionserver.Config{Cluster: s.address, Group: "bench", Endpoint: "bench"}, idle{})
	if err != nil {
		return err
	}
	defer abandon(ctx, server)
	if err := s.Admin().CreateTable(ctx, "t", client.TableSpec{Group: "bench", SplitKeys: l.starts[1:]}); err != nil {
		return err
	}
	table := s.Table("t")
	if _, err := table.Warm(ctx, region.Range{}); err != nil {
		return err
	}
	serves := func(batch []string) error {
		for _, key := range batch {
			if err := server.Serve(ctx, "t", key, func(context.Context, region.Route) error { return nil }); err != nil {
				return err
			}
		}
		return nil
	}
	for _, a := range accesses {
		probes := t.probes(l, a)
		runtime.GC()
		for _, goroutines := range oneAndAllCores() {
			spinning := func(work func([]string) error) side {
				return func() (float64, error) {
					each, _, err := spin(goroutines, t.spinLength(), probes, work)
					return each, err
				}
			}
			each, err := interleave(t.spinTurns(),
				t.profiled(fmt.Sprint(regions), spinning(serves)), hits(ctx, t, s.Client, table, goroutines, probes), spinning(readClockTwice))
			if err != nil {
				return err
			}
			work := fmt.Sprintf("Serve: %s, %s, %s", counted(regions, "region"), a.name, counted(goroutines, "core"))
			t.report(row{work, seconds, each[0], 2*each[1] + each[2], "2 lookups, 2 clock reads", atMost(1.6)})
		}
	}
	return nil
}

func readClockTwice(batch []string) error {
	for range batch {
		if before := time.Now(); time.Now().Before(before) {
			return errors.New("the monotonic clock ran backwards")
		}
	}
	return nil
}
