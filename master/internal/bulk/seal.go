package bulk

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const (
	regionsAtOnce = 16
	sealTries     = 5
	// leftoverTimeout bounds one try at a region that was too damaged to unseal.
	leftoverTimeout = 30 * time.Second
)

// Seals seals regions and unseals them.
//
// A sealed region answers only requests that carry its seal. The seal is part of the shard, so it
// outlasts a failover, and passes to both daughters of a split and through a merge from either
// side. A sealed table can therefore go on changing its layout, and its keys are not kept locked.
// Sealing gives a region files, so only regions that are to get rows are sealed.
type Seals struct {
	state  *state.State
	store  store.Store
	locks  *keylock.Locks
	roster *servers.Roster
	system *systable.Tables
	log    *slog.Logger
}

// NewSeals returns what restores and migrations seal with.
func NewSeals(st *state.State, s store.Store, locks *keylock.Locks, roster *servers.Roster, system *systable.Tables, log *slog.Logger) *Seals {
	return &Seals{state: st, store: s, locks: locks, roster: roster, system: system, log: log}
}

// call sets a region's seal, or with an empty one removes it.
func (s *Seals) call(seal string) systable.Call {
	return func(ctx context.Context, route region.Route, conn grpc.ClientConnInterface) error {
		_, err := wire.NewRowsClient(conn).Seal(ctx, &wire.SealRequest{Target: rpc.Target(route, route.Start), Mark: s.state.Mark(), Seal: seal})
		return err
	}
}

// sealNew seals new regions before their rows are written, so that no client ever finds one open.
func (s *Seals) sealNew(ctx context.Context, p *reshape.Procedure) (sealed bool, err error) {
	group, sealing := errgroup.WithContext(ctx)
	group.SetLimit(regionsAtOnce)
	for _, route := range p.Change.To {
		group.Go(func() error {
			err := s.system.CallOnce(sealing, route, s.call(p.Seal))
			for try := 1; err != nil && try < sealTries && s.roster.IsLive(route.StartCode) && wait.Sleep(sealing, job.MaxBackoff) == nil; try++ {
				err = s.system.CallOnce(sealing, route, s.call(p.Seal))
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		job.WaitingFor(ctx, err.Error())
		return false, wait.Sleep(ctx, job.MaxBackoff)
	}
	job.WaitingFor(ctx, "")
	return true, nil
}

// freeKeys lets go of a procedure's last lock, so that failover can go on. It holds its table's name
// throughout, but the keys only while it makes regions.
func (s *Seals) freeKeys(p *reshape.Procedure) { s.locks.Release(p.Locks[len(p.Locks)-1]) }

// unseal opens every region of the procedure's table. A merge could carry a seal back behind a walk
// through the keys, so it ends only with a pass that succeeds under the table's lock. Failover needs
// that lock, so a pass waits for no server, and lets go before the next.
func (s *Seals) unseal(ctx context.Context, p *reshape.Procedure) error {
	var open sync.Map // the hashes of regions that need no second call
	return job.RetryUntilDone(ctx, func() error {
		release, err := s.locks.Acquire(ctx, keylock.On(p.Table))
		if err != nil {
			return err
		}
		defer release()
		damaged, err := s.unsealPass(ctx, region.Region{Table: p.Table, UID: p.Uid}, &open)
		if err != nil || len(damaged) == 0 {
			return err
		}
		s.log.Warn("cannot unseal a damaged region yet", "table", p.Table, "first", damaged[0].Name(), "regions", len(damaged))
		return s.noteLeftovers(damaged)
	})
}

// unsealPass opens the regions in part of a table, and returns those that are damaged: they answer
// nobody, and must not keep the rest closed. The caller holds the table's name and keys.
func (s *Seals) unsealPass(ctx context.Context, part region.Region, open *sync.Map) (damaged []region.Route, err error) {
	written, err := shard.Written(ctx, s.store, part.UID)
	if err != nil || len(written) == 0 {
		return nil, err
	}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(regionsAtOnce)
	for page, err := range s.system.Pages(ctx, systable.RowsOf(part.Table, part.Range)) {
		group.Go(func() error { return err })
		for _, row := range page {
			hash := row.Hash()
			if _, done := open.Load(hash); done || !written[hash] && !s.state.Predecessors.Has(state.RegionKey(row)) {
				continue
			}
			group.Go(func() error {
				switch err := s.system.CallOnce(ctx, row, s.call("")); {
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

// noteLeftovers journals, together with edits, that some regions are still sealed.
func (s *Seals) noteLeftovers(rows []region.Route, edits ...state.Edit) error {
	for _, row := range rows {
		edits = append(edits, s.state.Sealed.Put(state.RegionKey(row), rpc.WireRoute(row)))
	}
	return s.state.Commit(edits...)
}

// UnsealLeftovers tries again the regions that were too damaged to unseal.
func (s *Seals) UnsealLeftovers(ctx context.Context) {
	for key, stored := range s.state.Sealed.All() {
		s.unsealLeftover(ctx, key, rpc.Route(stored).Region)
	}
}

// unsealLeftover leaves whatever fails to the next round. It takes the name, so as not to remove a later migration's seal.
func (s *Seals) unsealLeftover(ctx context.Context, key string, sealed region.Region) {
	ctx, cancel := context.WithTimeout(ctx, leftoverTimeout)
	defer cancel()
	release, ok := s.locks.TryAcquire(keylock.OnName(sealed.Table), keylock.On(sealed.Table).Yielding(cancel))
	if !ok {
		return
	}
	defer release()
	row, err := s.system.RowAt(ctx, sealed.Table, sealed.Start)
	if err != nil || !s.state.Sealed.Has(key) {
		return
	}
	if row.Region != sealed { // Merges and splits may have carried the seal anywhere.
		sealed.Range = region.Range{}
	}
	damaged, err := s.unsealPass(ctx, sealed, &sync.Map{})
	if unchanged := len(damaged) == 1 && damaged[0].Region == sealed; err == nil && !unchanged {
		_ = s.noteLeftovers(damaged, s.state.Sealed.Delete(key)) // It fails only as the term ends.
	}
}
