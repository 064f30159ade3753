package client

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/region"
)

// maxFanOut is how many regions one [Table.DoRange] calls at once.
const maxFanOut = 16

// DoRange is [Table.Do] for a range. It calls f for each region that overlaps keys, with the part of
// keys that the region holds, up to 16 at once. The parts for which f returns nil cover each key just
// once, whatever splits, merges and moves there are meanwhile. The first error ends it.
//
// The server should answer from regionserver.Server.ServeRange, which refuses a part that is no longer all its own.
func (t *Table) DoRange(ctx context.Context, keys region.Range, f func(ctx context.Context, route region.Route, part region.Range) error) error {
	if err := t.of.CheckRange(keys); err != nil {
		return err
	}
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxFanOut)
	for more := true; more; {
		var part region.Range
		err := t.of.Attempt(ctx, "locate in ", func(ctx context.Context, s session.Scope) error {
			if part = keys.Intersect(s.Keys); part.Empty() {
				return nil
			}
			r, err := s.Locate(ctx, part.Start)
			part = part.Intersect(r.Range)
			return err
		})
		if err != nil || part.Empty() {
			calls.Go(func() error { return err })
			break
		}
		calls.Go(func() error { return t.cover(ctx, part, f) })
		keys.Start, more = part.End, part.End != "" && part.End != keys.End
	}
	return calls.Wait()
}

// cover calls f for what was within one region, and may be several by now.
func (t *Table) cover(ctx context.Context, keys region.Range, f func(context.Context, region.Route, region.Range) error) error {
	for {
		var part region.Range
		err := t.Do(ctx, keys.Start, func(ctx context.Context, r region.Route) error {
			part = keys.Intersect(r.Range)
			return f(ctx, r, part)
		})
		if keys.Start = part.End; err != nil || part.End == keys.End {
			return err
		}
	}
}
