package master

import (
	"cmp"
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// One change takes on at most batchRegions, and about a page of keys.
const batchRegions = 4096

func (r *reign) createTable(ctx context.Context, name string, req *wire.CreateTableRequest) error {
	p, e := newProcedure(ctx, kindCreate, name, "requested"), &edit{}
	if err := planTable(p, e, req); err != nil {
		return err
	}
	if err := r.displaceRestore(ctx, name); err != nil {
		return err
	}
	release, err := r.locks.acquire(ctx, nameLocks(name)...)
	if err != nil {
		return err
	}
	defer release()
	if err := r.checkNameFree(ctx, name); err != nil {
		return err
	}
	p.Uid, p.RegionId = catalog.NewUID(), r.counters.regionID(name, time.Now())
	if err := r.save(p, e); err != nil {
		return err
	}
	return r.finishCreate(ctx, p)
}

// planTable checks a request, and puts its group and its boundaries into the procedure and the edit.
func planTable(p *procedure, e *edit, req *wire.CreateTableRequest) error {
	if p.Group = req.GetGroup(); p.Group != "" {
		if err := region.CheckName("group", p.Group); err != nil {
			return err
		}
	}
	if len(req.GetSplitKeys()) == 0 {
		p.Total, p.Algorithm = cmp.Or(req.GetRegions(), 1), cmp.Or(req.GetAlgorithm(), "hex")
		_, err := evenSplits(p.Algorithm, p.Total)
		return err
	}
	if req.GetRegions() != 0 {
		return region.Errorf(region.ErrInvalid, "give split keys or a number of regions, not both")
	}
	keys, err := sortSplitKeys(p.Table, req.GetSplitKeys())
	p.Total = uint64(len(keys)) + 1
	e.put(keySplitKeys+p.Id, &wire.SplitKeys{Keys: keys})
	return err
}

func (r *reign) finishCreate(ctx context.Context, p *procedure) error {
	if err := r.makeTable(ctx, p); err != nil {
		return err
	}
	return r.end(p, new(edit).delete(keySplitKeys+p.Id), nil)
}

// makeTable puts the table in the catalog first, so that a lookup which finds no row yet knows to wait.
func (r *reign) makeTable(ctx context.Context, p *procedure) error {
	p.job.show(p)
	entry := catalog.Entry{Name: p.Table, UID: p.Uid, Group: p.Group}
	setState := func(state catalog.State) error {
		if region.IsSystem(p.Table) {
			return nil
		}
		entry.State = state
		return r.writeRows(ctx, region.CatalogTable, putEntry(entry))
	}
	if p.Progress == 0 {
		if err := setState(catalog.Creating); err != nil {
			return err
		}
	}
	boundary := r.boundaries(p)
	if err := r.createRanges(ctx, p, func(i uint64) region.Range { return region.Range{Start: boundary(i), End: boundary(i + 1)} }); err != nil {
		return err
	}
	return setState(catalog.Ready)
}

// createRanges makes regions of a new table, a batch at a time, given the keys of each.
func (r *reign) createRanges(ctx context.Context, p *procedure, keysOf func(i uint64) region.Range) error {
	for p.Progress < p.Total {
		if p.change.next() == nil {
			p.change = change{kind: kindCreate, phase: placing}
			for i, bytes := p.Progress, 0; i < p.Total && len(p.change.to) < batchRegions && bytes < rpc.PageBytes; i++ {
				keys := keysOf(i)
				p.change.to = append(p.change.to, wish(region.Region{Table: p.Table, UID: p.Uid, Range: keys, ID: p.RegionId}, p.Group, ""))
				bytes += len(keys.Start) + len(keys.End)
			}
		}
		e, err := r.runChange(ctx, p)
		if err != nil {
			return err
		}
		p.Progress += uint64(len(p.change.to))
		if err := r.save(p, e); err != nil {
			return err
		}
	}
	p.job.show(p)
	return nil
}

// boundaries returns the function that gives the start of a new table's ith region, or after the last its end.
func (r *reign) boundaries(p *procedure) func(i uint64) string {
	var given wire.SplitKeys
	r.state.get(keySplitKeys+p.Id, &given)
	even, _ := evenSplits(p.Algorithm, p.Total) // planTable has checked it, where it is used.
	return func(i uint64) string {
		switch {
		case i == 0 || i == p.Total:
			return ""
		case len(given.GetKeys()) > 0:
			return string(given.GetKeys()[i-1])
		default:
			return even(i)
		}
	}
}
