package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// tables measures the processor time of a check, with a row in each table.
func tables(ctx context.Context, t *trial) error {
	few := sized(t, 500, 20)
	small, large, err := grow(10*few, func(count int) (figures, error) {
		defer t.scope()()
		s, err := t.steadyStandalone(ctx)
		if err != nil {
			return nil, err
		}
		var creates errgroup.Group
		creates.SetLimit(32)
		for i := range count {
			creates.Go(func() error {
				name := fmt.Sprint("t", i)
				return errors.Join(s.createPlain(ctx, name), fill(ctx, s.Table(name), 1, 10, func(int) string { return "k" }, nil))
			})
		}
		if err := creates.Wait(); err != nil {
			return nil, err
		}
		before, beforeErr := s.process.cpuSeconds()
		faults, err := s.Admin().Check(ctx)
		if len(faults) > 0 {
			err = fmt.Errorf("check found %+v", faults[0])
		}
		after, afterErr := s.process.cpuSeconds()
		return figures{"check": after - before}, errors.Join(err, beforeErr, afterErr)
	})
	if err == nil {
		t.report(row{"processor time of check: " + counted(10*few, "table"), seconds, large["check"], small["check"], counted(few, "table"), atMost(12)})
	}
	return err
}
