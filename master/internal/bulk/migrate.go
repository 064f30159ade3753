package bulk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/schema"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const kindMigrate change.Kind = "migrate"

// A migration is one procedure, whose seal is the id of its staging. Each step is safe to repeat,
// and is journalled before it begins. No region is unsealed until all have their rows, so a client
// sees all of the entries or none; and none is copied after that, so none overwrites a newer row.
const (
	stepCreating   = "creating"   // the table, if there was none
	stepSealing    = "sealing"    // the regions that the entries fall in
	stepCopying    = "copying"    // and reading back, a batch at a time
	stepVersioning = "versioning" // setting the data version
	stepUnsealing  = "unsealing"

	migratedVersion = 1
)

// Migrations copy staged entries into tables, once for each table.
type Migrations struct {
	state      *state.State
	locks      *keylock.Locks
	system     *systable.Tables
	procedures *reshape.Procedures
	tables     *schema.Tables
	seals      *Seals
	staging    *Staging
}

// NewMigrations registers the procedure that migrates.
func NewMigrations(st *state.State, locks *keylock.Locks, system *systable.Tables,
	procedures *reshape.Procedures, tables *schema.Tables, seals *Seals, staging *Staging) *Migrations {
	ms := &Migrations{state: st, locks: locks, system: system, procedures: procedures, tables: tables, seals: seals, staging: staging}
	procedures.Register(kindMigrate, reshape.Kind{Locks: migrationLocks, Finish: ms.finish, Reserve: reserveMigration})
	return ms
}

func migrationLocks(p *reshape.Procedure) []*keylock.Lock {
	return append([]*keylock.Lock{StagingLock(p.Seal)}, keylock.ToCreateOrDrop(p.Table)...)
}

func reserveMigration(p *reshape.Procedure, c *reshape.Reservations) {
	if p.Migration.GetStep() == stepCreating {
		reserveUnmade(p, c)
	}
	if p.Migration.GetStep() != stepUnsealing {
		c.Seal = p.Seal
	}
}

// Migrate does nothing to a table that has been migrated, and creates one that is missing, after freeName.
func (ms *Migrations) Migrate(ctx context.Context, name string, req *wire.MigrateRequest, freeName func(context.Context, string) error) error {
	p := reshape.NewProcedure(ctx, kindMigrate, name, "migrated from a file")
	p.Seal, p.Migration = req.GetStaging(), &wire.Migration{Step: stepSealing, Batches: req.GetBatches(), Hash: req.GetHash()}
	p.Locks = migrationLocks(p)
	defer ms.locks.Release(p.Locks...)
	_, err := ms.locks.Acquire(ctx, p.Locks[0])
	if err == nil {
		p.Migration.Rows, err = ms.staging.count(ctx, p.Seal, req.GetBatches())
	}
	if err == nil {
		err = freeName(ctx, name)
	}
	if err == nil {
		_, err = ms.locks.Acquire(ctx, p.Locks[1:]...)
	}
	if err != nil {
		return err
	}
	switch entry, err := ms.system.Table(ctx, name); {
	case errors.Is(err, region.ErrNoTable):
		if err := schema.CheckNameFree(ctx, ms.system, name); err != nil {
			return err
		}
		p.Migration.Step, p.Uid, p.RegionId, p.Total = stepCreating, catalog.NewUID(false), ms.state.Counters.RegionID(name, time.Now()), 1
	case err != nil:
		return err
	case objectrow.Holds(entry.UID):
		return region.Errorf(region.ErrInvalid, "table %s holds objects, which only their methods write", name)
	case !ms.seals.roster.KeepsRows(entry.Group):
		return region.Errorf(region.ErrInvalid, "table %s is served by group %s, which keeps its own rows", name, entry.Group)
	case entry.DataVersion >= migratedVersion:
		return nil
	default:
		p.Uid, p.Group = entry.UID, entry.Group
		if err := ms.tables.CheckRowStore(name, p.Group, true); err != nil {
			return err
		}
	}
	return ms.procedures.Begin(ctx, p)
}

func (ms *Migrations) finish(ctx context.Context, p *reshape.Procedure) error {
	m, recopy := p.GetMigration(), state.TableKey(p.Uid)
	for m.GetStep() != stepUnsealing {
		if m.GetStep() != stepCreating {
			ms.seals.freeKeys(p)
		}
		p.Show()
		if err := ms.step(ctx, p); err != nil {
			return err
		}
		var edits []state.Edit
		if m.GetCopied() > 0 && ms.state.Recopy.Has(recopy) {
			m.Step, m.Copied, p.Progress = stepCopying, 0, 0
			edits = append(edits, ms.state.Recopy.Delete(recopy))
		}
		if err := ms.procedures.Save(p, edits...); err != nil {
			return err
		}
	}
	ms.seals.freeKeys(p)
	p.Show()
	if err := ms.seals.unseal(ctx, p); err != nil {
		return err
	}
	if err := ms.staging.discard(ctx, p.Seal, ms.state.Recopy.Delete(recopy)); err != nil {
		return err
	}
	return ms.procedures.End(p, rpc.Error(m.GetRefusal()))
}

// step takes the step that was journalled last, and notes the next in the procedure.
func (ms *Migrations) step(ctx context.Context, p *reshape.Procedure) error {
	switch m := p.GetMigration(); m.GetStep() {
	case stepCreating:
		if err := ms.tables.MakeTable(ctx, p); err != nil {
			return err
		}
		m.Step = stepSealing
	case stepSealing:
		m.Step, p.Progress, p.Total = stepCopying, 0, m.GetRows()
		if err := ms.sealStaged(ctx, p); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			m.Step, m.Refusal = stepUnsealing, rpc.WireError(fmt.Errorf("nothing was migrated: %w", err))
		}
	case stepCopying:
		if m.GetCopied() < m.GetBatches() {
			return job.RetryUntilDone(ctx, func() error { return ms.copyBatch(ctx, p) })
		}
		m.Step, m.Time = stepVersioning, time.Now().UnixMilli()
	case stepVersioning:
		m.Step = stepUnsealing
		return ms.system.PutEntry(ctx, catalog.Entry{
			Name: p.Table, UID: p.Uid, Group: p.Group, State: catalog.Ready, DataVersion: migratedVersion, MigratedAt: m.GetTime(), MigratedHash: m.GetHash(),
		})
	default:
		return region.Errorf(region.ErrDamaged, "procedure %s is at an unknown step, %s", p.Id, m.GetStep())
	}
	return nil
}
