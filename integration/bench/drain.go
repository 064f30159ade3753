package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// drain empties things from one end, where each scan meets the tombstones of all that went before.
func drain(ctx context.Context, t *trial) error {
	type measure func(ctx context.Context, t *trial, size int) (cost float64, _ error)
	for _, c := range []struct {
		work, noun string
		size       int
		measure    measure
	}{
		{"processor time to drain an object from the front", "job", sized(t, 1_000_000, 2000), drainObject(false)},
		{"processor time to drain an object from the back", "job", sized(t, 1_000_000, 2000), drainObject(true)},
		{"processor time to drain a table from the front", "row", sized(t, 200_000, 500), drainTable()},
		{"processor time to drain a table from the back", "row", sized(t, 200_000, 500), drainTable(client.Reverse())},
		{"expiry", "idempotency key", sized(t, 1_000_000, 3000), expireKeys},
		{"processor time of alarms that are due at once", "alarm", sized(t, 600_000, 200), ringAlarms},
	} {
		small, large, err := grow(c.size, func(size int) (figures, error) {
			defer t.scope()()
			cost, err := c.measure(ctx, t, size)
			return figures{c.work: cost}, err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.work, err)
		}
		t.report(row{c.work + ": " + counted(c.size, c.noun), seconds, large[c.work], small[c.work], counted(c.size/10, c.noun), atMost(12)})
	}
	return nil
}

// A popping says how many entries to take off an object, and from which end.
type popping struct {
	Entries int
	Reverse bool
}

// jobKey sorts as the numbers do.
func jobKey(i int) string { return fmt.Sprintf("job/%020d", i) }

var (
	// push adds the jobs from one number up to another.
	push = object.NewMethod[[2]int, struct{}](counters, "push")
	// pop takes entries off one at a time, and returns how many there were.
	pop = object.NewMethod[popping, int](counters, "pop")
	// arm sets the alarm for a time in Unix microseconds.
	arm = object.NewMethod[int64, struct{}](counters, "arm")
	// countRung returns how many alarms have rung in the process that serves it.
	countRung = object.NewQuery[struct{}, int64](counters, "rung")
	rung      atomic.Int64
)

var drainHandlers = []object.Handler{
	push.Handle(func(_ context.Context, o *object.Object, span [2]int) (struct{}, error) {
		for i := span[0]; i < span[1]; i++ {
			o.Set(jobKey(i), []byte("some work that is to be done"))
		}
		return struct{}{}, nil
	}),
	pop.Handle(func(_ context.Context, o *object.Object, p popping) (popped int, _ error) {
		entries := o.Ascend
		if p.Reverse {
			entries = o.Descend
		}
		for range p.Entries {
			for key := range entries(region.Range{}) {
				o.Delete(key)
				popped++
				break
			}
		}
		return popped, nil
	}),
	arm.Handle(func(_ context.Context, o *object.Object, micros int64) (struct{}, error) {
		o.Set("state", []byte("armed"))
		o.SetAlarm(time.UnixMicro(micros))
		return struct{}{}, nil
	}),
	countRung.Handle(func(context.Context, *object.Object, struct{}) (int64, error) { return rung.Load(), nil }),
	object.OnAlarm(counters, func(_ context.Context, o *object.Object) error {
		o.Set("state", []byte("rung"))
		rung.Add(1)
		return nil
	}),
}

// cpuDuring returns the processor time that a process uses during some work.
func (p *process) cpuDuring(work func() error) (float64, error) {
	before, err := p.cpuSeconds()
	if err == nil {
		err = work()
	}
	if err != nil {
		return 0, err
	}
	after, err := p.cpuSeconds()
	return after - before, err
}

// takeAll calls take until it takes nothing, and demands that it took so many in all.
func takeAll(want int, take func() (int, error)) error {
	for total := 0; ; {
		taken, err := take()
		total += taken
		switch {
		case err != nil:
			return err
		case total > want || taken == 0 && total < want:
			return fmt.Errorf("%d were taken of %d", total, want)
		case taken == 0:
			return nil
		}
	}
}

func drainObject(reverse bool) func(context.Context, *trial, int) (float64, error) {
	return func(ctx context.Context, t *trial, entries int) (float64, error) {
		const key, pushesACall, popsACall = "queue", 5000, 100
		s, err := t.steadyStandalone(ctx, withObjects)
		for from := 0; from < entries && err == nil; from += pushesACall {
			_, err = push.Call(ctx, s.Client, key, [2]int{from, min(from+pushesACall, entries)})
		}
		if err != nil {
			return 0, err
		}
		return s.process.cpuDuring(func() error {
			return takeAll(entries, func() (int, error) { return pop.Call(ctx, s.Client, key, popping{popsACall, reverse}) })
		})
	}
}

func drainTable(options ...client.ScanOption) func(context.Context, *trial, int) (float64, error) {
	const rowsAScan, valueBytes = 10, 32
	options = append(options, client.Limit(rowsAScan))
	return func(ctx context.Context, t *trial, rows int) (float64, error) {
		s, err := t.steadyStandalone(ctx)
		if err == nil {
			err = s.createPlain(ctx, "t")
		}
		if err != nil {
			return 0, err
		}
		table := s.Table("t")
		if err := fill(ctx, table, rows, valueBytes, jobKey, nil); err != nil {
			return 0, err
		}
		take := func() (int, error) {
			var deletes []client.Mutation
			for row, err := range table.Scan(ctx, region.Range{}, options...) {
				if err != nil {
					return 0, err
				}
				deletes = append(deletes, client.Mutation{Key: row.Key, Delete: true})
			}
			results, err := table.Write(ctx, deletes)
			for _, result := range results {
				err = errors.Join(err, result.Err)
			}
			return len(deletes), err
		}
		return s.process.cpuDuring(func() error { return takeAll(rows, take) })
	}
}

// ringAlarms sets the alarms of many objects in one region for the same moment.
func ringAlarms(ctx context.Context, t *trial, alarms int) (float64, error) {
	// The moment has to be chosen first, so it allows for calls at a quarter of their usual rate.
	const timeToArm = time.Second / 8000
	s, err := t.steadyStandalone(ctx, withObjects)
	if err != nil {
		return 0, err
	}
	due := time.Now().Add(3*time.Second + time.Duration(alarms)*timeToArm)
	_, err = callers(manyCallers)(alarms, func(i int) error {
		_, err := arm.Call(ctx, s.Client, rowKey(i), due.UnixMicro())
		return err
	})
	if err != nil {
		return 0, err
	}
	const headStart = 100 * time.Millisecond
	if late := time.Since(due) + headStart; late > 0 {
		return 0, fmt.Errorf("setting the alarms took %v too long", late)
	}
	if err := sleep(ctx, time.Until(due)-headStart); err != nil {
		return 0, err
	}
	return s.process.cpuDuring(func() error {
		return await(ctx, "the alarms", 50*time.Millisecond, func() (bool, error) {
			n, err := countRung.Call(ctx, s.Client, "any", struct{}{})
			return n >= int64(alarms), err
		})
	})
}
