package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	manyCallers  = 64
	pollEvery    = 2 * time.Millisecond
	awaitTimeout = 3 * time.Minute
)

// A side takes one turn at a measure, and returns its figure.
type side func() (float64, error)

// interleave lets the sides take turns, so that drift hits them alike, and returns the median of each.
func interleave(turns int, sides ...side) ([]float64, error) {
	samples := make([][]float64, len(sides))
	for turn := range turns {
		for i := range sides {
			i = (i + turn) % len(sides) // None always goes first.
			figure, err := sides[i]()
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], figure)
		}
	}
	return medians(samples), nil
}

// figures are the results of one turn that measures several things, by name.
type figures map[string]float64

// compare is interleave for two sides that each return several figures.
func compare(turns int, first, second func() (figures, error)) (a, b figures, err error) {
	var all [2][]figures
	for turn := range 2 * turns {
		f, err := []func() (figures, error){first, second}[turn%2]()
		if err != nil {
			return nil, nil, err
		}
		all[turn%2] = append(all[turn%2], f)
	}
	return medianFigures(all[0]), medianFigures(all[1]), nil
}

// grow measures a tenth of a size, the size, and the tenth again: the large one is too slow to repeat.
func grow(size int, measure func(size int) (figures, error)) (small, large figures, err error) {
	var all [3]figures
	for i, size := range []int{size / 10, size, size / 10} {
		if all[i], err = measure(size); err != nil {
			return nil, nil, fmt.Errorf("at %s: %w", commas(size), err)
		}
	}
	return medianFigures([]figures{all[0], all[2]}), all[1], nil
}

func medianFigures(turns []figures) figures {
	result := figures{}
	for name := range turns[0] {
		var samples []float64
		for _, f := range turns {
			samples = append(samples, f[name])
		}
		result[name] = median(samples)
	}
	return result
}

func medians(samples [][]float64) []float64 {
	result := make([]float64, len(samples))
	for i := range samples {
		result[i] = median(samples[i])
	}
	return result
}

func median(samples []float64) float64 {
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
}

// timed returns the seconds that work takes.
func timed(work func() error) side {
	return func() (float64, error) {
		began := time.Now()
		err := work()
		return time.Since(began).Seconds(), err
	}
}

// A load makes calls, and returns a figure for them.
type load func(calls int, call func(i int) error) (float64, error)

// oneCaller makes the calls one by one, and returns the median seconds of a call.
func oneCaller(calls int, call func(i int) error) (float64, error) {
	took := make([]float64, calls)
	for i := range took {
		began := time.Now()
		if err := call(i); err != nil {
			return 0, err
		}
		took[i] = time.Since(began).Seconds()
	}
	return median(took), nil
}

// callers returns the load that shares calls among n goroutines, and returns the calls a second.
func callers(n int) load {
	return func(calls int, call func(i int) error) (float64, error) {
		var group errgroup.Group
		var next atomic.Int64
		began := time.Now()
		for range n {
			group.Go(func() error {
				for i := next.Add(1) - 1; i < int64(calls); i = next.Add(1) - 1 {
					if err := call(int(i)); err != nil {
						next.Store(int64(calls))
						return err
					}
				}
				return nil
			})
		}
		err := group.Wait()
		return float64(calls) / time.Since(began).Seconds(), err
	}
}

// spinBatch is how many keys a spinning goroutine takes between looks at the clock.
const spinBatch = 1024

// spin is for work that is too brief to time by itself. Each goroutine walks the keys from a place
// of its own. It returns the seconds of wall time for one key, and how many keys were done.
func spin(goroutines int, length time.Duration, keys []string, work func(batch []string) error) (float64, uint64, error) {
	var group errgroup.Group
	var done atomic.Uint64
	batches := len(keys) / spinBatch
	began := time.Now()
	for range goroutines {
		group.Go(func() error {
			for batch := rand.IntN(batches); ; batch = (batch + 1) % batches {
				if err := work(keys[batch*spinBatch:][:spinBatch]); err != nil {
					return err
				}
				if done.Add(spinBatch); time.Since(began) >= length {
					return nil
				}
			}
		})
	}
	err := group.Wait()
	return time.Since(began).Seconds() / float64(done.Load()), done.Load(), err
}

// spinTurns and spinLength say how often and for how long each side spins.
func (t *trial) spinTurns() int            { return sized(t, 5, 1) }
func (t *trial) spinLength() time.Duration { return sized(t, 80*time.Millisecond, 2*time.Millisecond) }

// oneAndAllCores returns the numbers of goroutines to spin with.
func oneAndAllCores() []int { return slices.Compact([]int{1, runtime.GOMAXPROCS(0)}) }

// await polls until a condition holds or fails.
func await(ctx context.Context, what string, every time.Duration, holds func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	for {
		done, err := holds()
		if err == nil && !done {
			err = sleep(ctx, every)
		}
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		if done {
			return nil
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
