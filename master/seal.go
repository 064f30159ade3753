package master

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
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
	unsealEvery   = 2 * time.Second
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
			for try := 1; err != nil && try < sealTries && r.roster.isLive(e.route.StartCode) && wait.Sleep(sealing, lastBackoff) == nil; try++ {
				err = r.attempt(sealing, e.route, r.sealCall(p.Seal))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		waitingFor(ctx, err.Error())
		return unsealed{}, wait.Sleep(ctx, lastBackoff)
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
		release, err := r.locks.acquire(ctx, rangeLock(p.Table, region.Range{}))
		if err != nil {
			return err
		}
		defer release()
		damaged, err := r.unsealPass(ctx, region.Region{Table: p.Table, UID: p.Uid}, &open)
		if err != nil || len(damaged) == 0 {
			return err
		}
		r.log.Warn("cannot unseal a damaged region yet", "table", p.Table, "first", damaged[0].Name(), "regions", len(damaged))
		return r.commit(stillSealed(&edit{}, damaged))
	})
}

// unsealPass opens the regions in part of a table, and returns those that are damaged: they answer
// nobody, and must not keep the rest closed. The caller holds the table's name and keys.
func (r *reign) unsealPass(ctx context.Context, part region.Region, open *sync.Map) (damaged []region.Route, err error) {
	written, err := r.writtenShards(ctx, part.UID)
	if err != nil || len(written) == 0 {
		return nil, err
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(regionsAtOnce)
	for page, err := range r.pages(ctx, rowsOf(part.Table, part.Range)) {
		group.Go(func() error { return err })
		for _, row := range page {
			hash := row.Hash()
			if _, done := open.Load(hash); done || !written[hash] && !r.state.has(heirKey(row)) {
				continue
			}
			group.Go(func() error {
				switch err := r.attempt(ctx, row, r.sealCall("")); {
				case errors.Is(err, region.ErrDamaged):
					mu.Lock()
					defer mu.Unlock()
					damaged = append(damaged, row)
				case err != nil:
					return err
				default:
					open.Store(hash, true)
				}
				return nil
			})
		}
	}
	err = cmp.Or(group.Wait(), ctx.Err())
	return damaged, err
}

func stillSealed(e *edit, rows []region.Route) *edit {
	for _, row := range rows {
		e.put(tableKey(keySealed, row.UID, row.Hash()), rpc.WireRoute(row))
	}
	return e
}

// unsealLeftovers keeps trying the regions that were too damaged to unseal.
func (r *reign) unsealLeftovers() {
	for wait.Sleep(r.ctx, unsealEvery) == nil {
		for key, stored := range records[wire.Route](r.state, keySealed, "") {
			r.unsealLeftover(key, rpc.Route(stored).Region)
		}
	}
}

// unsealLeftover leaves whatever fails to the next round. It takes the name, so as not to remove a later migration's seal.
func (r *reign) unsealLeftover(key string, sealed region.Region) {
	for _, l := range nameLocks(sealed.Table) {
		release, ok := r.locks.tryRange(l.table, l.ranges[0])
		if !ok {
			return
		}
		defer release()
	}
	ctx, cancel := context.WithTimeout(r.ctx, sweepTimeout)
	defer cancel()
	row, err := r.rowAt(ctx, sealed.Table, sealed.Start)
	if err != nil || !r.state.has(key) {
		return
	}
	if row.Region != sealed { // Merges and splits may have carried the seal anywhere.
		sealed.Range = region.Range{}
	}
	damaged, err := r.unsealPass(ctx, sealed, &sync.Map{})
	if unchanged := len(damaged) == 1 && damaged[0].Region == sealed; err == nil && !unchanged {
		_ = r.commit(stillSealed(new(edit).delete(key), damaged)) // It fails only as the reign ends.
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
