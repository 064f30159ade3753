package master

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A sealed region answers only requests that carry its seal. The seal is part of the shard, so it
// outlasts a failover, and passes to both daughters of a split and through a merge from either
// side. A sealed table can therefore go on changing its layout, and its keys are not kept locked.
// Sealing gives a region files, so only regions that are to get rows are sealed.
const (
	regionsAtOnce = 16
	sealTries     = 5
)

// sealCall sets a region's seal, or with an empty one removes it.
func (r *reign) sealCall(seal string) ownerCall {
	return func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface) error {
		_, err := wire.NewRowsClient(conn).Seal(ctx, &wire.SealRequest{Target: rpc.Target(route, route.Start), Mark: r.mark(), Seal: seal})
		return err
	}
}

// publishSealed writes the rows of new regions once every one of them is sealed, so that no client
// ever finds one open. If one cannot be sealed, they are all placed afresh.
func (r *reign) publishSealed(ctx context.Context, p *procedure, a editRows) (event, error) {
	group, sealing := errgroup.WithContext(ctx)
	group.SetLimit(regionsAtOnce)
	for _, e := range a.edits {
		group.Go(func() error {
			err := r.attempt(sealing, e.route, r.sealCall(p.Seal))
			for try := 1; err != nil && try < sealTries && r.roster.isLive(e.route.StartCode) && sleep(sealing, lastBackoff) == nil; try++ {
				err = r.attempt(sealing, e.route, r.sealCall(p.Seal))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		waitingFor(ctx, err.Error())
		return unsealed{}, sleep(ctx, lastBackoff)
	}
	waitingFor(ctx, "")
	return edited{}, r.editRows(ctx, a.edits, historianOf(p))
}

// unseal opens every region of the procedure's table. A merge could carry a seal back behind a walk
// through the keys, so it ends only with a pass that succeeds under the table's lock. Failover needs
// that lock, so a pass waits for no server, and lets go before the next.
func (r *reign) unseal(ctx context.Context, p *procedure) error {
	var open sync.Map // the hashes of regions that need no second call
	return persist(ctx, func() error {
		release, err := r.lockWhenFree(ctx, p.Table)
		if err != nil {
			return err
		}
		defer release()
		written, err := r.writtenShards(ctx, p.Uid)
		if err != nil || len(written) == 0 {
			return err
		}
		var group errgroup.Group
		group.SetLimit(regionsAtOnce)
		for page, err := range r.pages(ctx, rowsOf(p.Table, region.Range{})) {
			group.Go(func() error { return err })
			for _, row := range page {
				hash := row.Hash()
				if _, done := open.Load(hash); done || !written[hash] && !r.state.has(heirKey(row)) {
					continue
				}
				group.Go(func() error {
					err := r.attempt(ctx, row, r.sealCall(""))
					if errors.Is(err, region.ErrDamaged) { // It answers nobody, and must not keep the rest closed.
						r.log.Warn("cannot unseal a damaged region", "table", p.Table, "error", err)
					} else if err != nil {
						return err
					}
					open.Store(hash, true)
					return nil
				})
			}
		}
		return group.Wait()
	})
}

// lockWhenFree locks a table's keys without queueing: a drop may be in the queue, waiting for the
// name that the caller holds.
func (r *reign) lockWhenFree(ctx context.Context, table string) (release func(), err error) {
	for {
		freed := r.locks.freed.changed()
		if release, ok := r.locks.tryRange(table, region.Range{}); ok {
			return release, nil
		}
		if err := await(ctx, freed, time.Second); err != nil {
			return nil, err
		}
	}
}

// A sealedBody finishes a procedure that holds a table's name throughout, and its keys only while it
// makes regions. Then it calls freeKeys, so that failover can go on.
type sealedBody func(ctx context.Context, p *procedure, freeKeys func()) error

func (r *reign) freeingKeys(body sealedBody, table string, others ...*lock) (func(context.Context, *procedure) error, []*lock) {
	locks := nameLocks(table)
	freeKeys := func() { r.locks.release(locks[1:]) }
	return func(ctx context.Context, p *procedure) error { return body(ctx, p, freeKeys) }, append(others, locks...)
}

// heard adds to e that a caller has just been heard from.
func heard(e *edit, key string) *edit {
	return e.put(key, &wire.Heard{Time: time.Now().UnixMilli()})
}

// silence returns for how long a caller has not been heard from, in this reign: it could not be before.
func (r *reign) silence(key string) time.Duration {
	var last wire.Heard
	r.state.get(key, &last)
	return min(time.Since(time.UnixMilli(last.GetTime())), time.Since(r.began))
}
