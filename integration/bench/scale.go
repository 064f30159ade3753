package main

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/rootmeta/rootmeta/client"
)

const maxStandaloneBytes = 2 << 30

// scale takes a large table through its life, on a standalone with default settings.
func scale(ctx context.Context, t *trial) error {
	regions := sized(t, 1_000_000, 5000)
	small, large, err := grow(regions, func(regions int) (figures, error) { return lifeOfTable(ctx, t, regions) })
	if err != nil {
		return err
	}
	size := counted(regions, "region")
	for _, step := range []string{"create", "check", "restart after SIGKILL"} {
		t.report(row{step + ": " + size, seconds, large[step], small[step], counted(regions/10, "region"), tenfold})
	}
	t.report(row{"drop: " + size, seconds, large["drop"], small["drop"], counted(regions/10, "region"), target{}})
	t.report(row{"uncached lookup next to a dropped table: " + size, seconds, large["next"], large["far"], "other tables", atMost(1.25)})
	t.report(limited("peak memory of standalone: "+size, byteSize, large["peak"], maxStandaloneBytes))
	return nil
}

func lifeOfTable(ctx context.Context, t *trial, regions int, env ...string) (figures, error) {
	defer t.scope()()
	s, err := t.standalone(ctx, env...)
	if err != nil {
		return nil, err
	}
	// In .META., the rows of t2 lie between those of t1 and t3.
	if err := s.createPlain(ctx, "a1", "a2", "a3", "t1", "t3"); err != nil {
		return nil, err
	}
	f := figures{}
	notePeak := func() error {
		peak, err := s.process.peakBytes()
		f["peak"] = max(f["peak"], peak)
		return err
	}
	for _, step := range []struct {
		name   string
		before func() error
		work   func() error
	}{
		{"create", nil, func() error { return s.Admin().CreateTable(ctx, "t2", client.TableSpec{Regions: uint64(regions)}) }},
		{"check", func() error { return s.settle(ctx) }, func() error {
			faults, err := s.Admin().Check(ctx)
			if len(faults) > 0 {
				return fmt.Errorf("%d faults, the first of them %+v", len(faults), faults[0])
			}
			return err
		}},
		{"restart after SIGKILL", func() error {
			defer s.process.kill()
			return errors.Join(notePeak(), s.Close())
		}, func() error {
			if err := s.launch(ctx, t); err != nil {
				return err
			}
			_, err := s.process.address(ctx)
			return err
		}},
		{"drop", func() error { return s.connect(ctx, t) }, func() error { return s.Admin().DropTable(ctx, "t2") }},
	} {
		if step.before != nil {
			if err := step.before(); err != nil {
				return nil, err
			}
		}
		if f[step.name], err = t.profiled(fmt.Sprint(step.name, " ", regions), timed(step.work))(); err != nil {
			return nil, fmt.Errorf("%s: %w", step.name, err)
		}
	}
	if f["next"], f["far"], err = neighbours(ctx, t, s); err != nil {
		return nil, err
	}
	return f, notePeak()
}

// neighbours times uncached lookups of the tables on either side of the dropped one, and of two
// others. Of each pair it returns the slower.
func neighbours(ctx context.Context, t *trial, s *standalone) (next, far float64, err error) {
	tables := [4]string{"t1", "a1", "t3", "a2"}
	round, err := s.carousel(ctx, t, tables)
	if err != nil {
		return 0, 0, err
	}
	samples := make([][]float64, len(tables))
	for i := range sized(t, 2000, 40) {
		took, err := round.next(ctx)
		if err != nil {
			return 0, 0, err
		}
		samples[i%len(tables)] = append(samples[i%len(tables)], took)
	}
	took := medians(samples)
	return max(took[0], took[2]), max(took[1], took[3]), nil
}

// huge is scale and reassign at ten times their size.
func huge(ctx context.Context, t *trial) error {
	const maxBytes = 8 << 30
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	regions := sized(t, 10_000_000, 10_000)
	small, large, err := grow(regions, func(regions int) (figures, error) {
		f, err := lifeOfTable(ctx, t, regions, fmt.Sprint("GOMEMLIMIT=", maxBytes/10*8)) // as in a container of that size
		if err != nil {
			return nil, err
		}
		failover, err := loss{regions, regionServers, 0}.once(ctx, t, zooKeeper)
		maps.Copy(f, failover)
		return f, err
	})
	if err != nil {
		return err
	}
	size := counted(regions, "region")
	for _, step := range []string{"create", "check", "restart after SIGKILL", "failover"} {
		t.report(row{step + ": " + size, seconds, large[step], small[step], counted(regions/10, "region"), atMost(12)})
	}
	t.report(limited("peak memory of standalone: "+size, byteSize, large["peak"], maxBytes))
	t.report(limited("live servers taken for dead: "+size, digits, large["false verdicts"], 0))
	return nil
}
