package main

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// timers sets many timers for one moment, and waits for it. All its figures are the server's processor time.
func timers(ctx context.Context, t *trial) error {
	zooKeeper, err := t.zooKeeper(ctx)
	if err != nil {
		return err
	}
	most := sized(t, 1_000_000, 20_000)
	small, large, err := grow(most, func(size int) (figures, error) {
		var watched time.Duration
		if size == most {
			watched = sized(t, 4*time.Second, 200*time.Millisecond)
		}
		return setAndFire(ctx, t, zooKeeper, size, watched)
	})
	if err != nil {
		return err
	}
	what := fmt.Sprintf("%s in %s", counted(most, "timer"), counted(t.manyRegions(), "region"))
	for _, step := range []string{"set", "fire"} {
		t.report(row{"processor time to " + step + " " + what, seconds, large[step], small[step], counted(most/10, "timer"), atMost(12)})
	}
	const noise = 0.01 // of a core: the kernel counts in ticks, and the store may still be tidying up
	t.report(row{"processor time in a second, with " + what + " not due", seconds, large["waiting"], large["none"] + noise, "none, and 10 ms", atMost(1)})
	return nil
}

// setAndFire also watches the idle server for so long, before it has timers and just before they are due.
func setAndFire(ctx context.Context, t *trial, zooKeeper string, size int, watched time.Duration) (figures, error) {
	// The moment has to be chosen first, so it allows for setting to be slow.
	const timeToSet, slack, headStart = time.Second / 50_000, time.Second, 100 * time.Millisecond
	defer t.scope()()
	f, programs, err := t.objectFleet(ctx, zooKeeper, t.newPath("store"), 1)
	if err != nil {
		return nil, err
	}
	h, err := f.herd(ctx, 0, t.manyRegions())
	if err != nil {
		return nil, err
	}
	b, err := f.bank(ctx, t, size/timersAnAccount, programs)
	if err != nil {
		return nil, err
	}
	cost := figures{}
	measure := func(step string, work func() error) (err error) {
		cost[step], err = t.profiled(fmt.Sprint(step, " ", size), func() (float64, error) { return programs[0].cpuDuring(work) })()
		return err
	}
	idle := func(step string) error {
		if watched == 0 {
			return nil
		}
		err := measure(step, func() error { return sleep(ctx, watched) })
		cost[step] /= watched.Seconds()
		return err
	}
	if err := cmp.Or(b.rest(ctx, t), idle("none")); err != nil {
		return nil, err
	}
	settled := time.Now().Add(slack + time.Duration(size)*timeToSet)
	due := settled.Add(watched + headStart)
	if t.profiles != "" {
		due = due.Add(2 * time.Second) // Each profile takes a while to start and to write.
	}
	err = measure("set", func() error {
		return second(callers(manyCallers)(len(b.books), func(i int) error {
			b.books[i].Store(timersAnAccount * (timersAnAccount + 1) / 2)
			return second(payLater.Call(ctx, f.Client, rowKey(i), due))
		}))
	})
	if late := time.Since(settled); err == nil && late > 0 {
		err = fmt.Errorf("setting the timers took %v too long", late)
	}
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(sleep(ctx, time.Until(settled)), idle("waiting")); err != nil {
		return nil, err
	}
	early, err := b.tally()
	if err == nil && early.Credits > 0 {
		err = fmt.Errorf("%s fired before the measure began, %v before they are due", counted(int(early.Credits), "timer"), time.Until(due))
	}
	if err == nil {
		err = measure("fire", func() error { return b.awaitCredits(ctx, int64(size)) })
	}
	if err != nil {
		return nil, err
	}
	return cost, cmp.Or(b.rest(ctx, t), audit(b), prove(h))
}
