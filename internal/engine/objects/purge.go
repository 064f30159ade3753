package objects

// A purge takes the replies that a clearing has erased out of the store. It rewrites the receipts of each object
// that has been cleared, has the region forget its older request ids, and writes the region afresh. Only then does
// it delete the rows of the clearings, so one that is cut short is made again by the next owner.

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/engine/rows"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxPurges        = 2   // of one server
	maxPurgedObjects = 256 // at once
)

// purgeTimer returns the timer of the purge that follows what is cleared now.
func purgeTimer(now time.Time) timer {
	return timer{micros: method.PurgeTime(now).UnixMicro(), part: objectrow.Cleared}
}

// purgeLater has a successor purged if it shares chunks with its sibling. An object that is cleared there
// would otherwise live on in them, for as long as nobody writes here.
func (s *Server) purgeLater(ctx context.Context, route region.Route) {
	basis, err := s.Basis(ctx, route, false)
	if err != nil {
		return // The region's requests report that.
	}
	defer basis.Release()
	if !basis.Borrows(route.Hash()) {
		return
	}
	s.mu.Lock()
	p := s.adopt(route)
	s.mu.Unlock()
	s.start(func() { // Writers wait for an Open.
		done, err := p.schedule.begin(p.ctx, purgeTimer(p.opened))
		done(err == nil)
	})
}

// purge is given the earliest that the time may be.
func (p *partition) purge(now time.Time) error {
	if err := p.server.purging.Acquire(p.ctx, 1); err != nil {
		return err
	}
	defer p.server.purging.Release(1)
	if err := p.eachCleared(func(key string) error { return p.eraseReplies(key, now) }); err != nil {
		return err
	}
	if err := p.server.Purge(p.ctx, p.route, now.Add(-method.RetriedFor)); err != nil {
		return err
	}
	return p.eachCleared(func(key string) error {
		return p.inTurn(p.ctx, key, toTidy, func(t *turn) (decision, error) {
			txn := t.begin(now)
			err := txn.Purged()
			return written(txn), err
		})
	})
}

func (p *partition) eraseReplies(key string, now time.Time) (err error) {
	for from, first := "", true; err == nil && (first || from != ""); first = false {
		err = p.inTurn(p.ctx, key, toTidy, func(t *turn) (_ decision, err error) {
			txn := t.begin(now)
			from, err = txn.EraseReplies(from)
			return written(txn), err
		})
	}
	return err
}

func (p *partition) eachCleared(do func(key string) error) error {
	basis, err := p.server.Basis(p.ctx, p.route, false)
	if err != nil {
		return err
	}
	defer basis.Release()
	group, ctx := errgroup.WithContext(p.ctx)
	group.SetLimit(maxPurgedObjects)
	err = basis.Skim(region.Range{}, func(row rows.Row) (string, bool) {
		key, part, _ := objectrow.Split(row.Key)
		if part == objectrow.Cleared {
			group.Go(func() error { return do(key) })
		}
		if part >= objectrow.Cleared {
			return objectrow.Key(key, objectrow.End, ""), ctx.Err() == nil
		}
		return objectrow.Key(key, objectrow.Cleared, ""), ctx.Err() == nil
	})
	return cmp.Or(group.Wait(), basis.Failed(p.ctx, err), p.ctx.Err())
}
