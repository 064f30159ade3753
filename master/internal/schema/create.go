package schema

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/change"
	"github.com/rootmeta/rootmeta/master/internal/job"
	"github.com/rootmeta/rootmeta/master/internal/keylock"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/master/internal/state"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const maxSplitKeyBytes = 31 << 20

// Create makes a table. Once the request is found sound, freeName may take the name from whatever has no more use for it.
func (t *Tables) Create(ctx context.Context, name string, req *wire.CreateTableRequest, freeName func(context.Context, string) error) error {
	p := reshape.NewProcedure(ctx, change.Create, name, "requested")
	edits, err := t.plan(p, req)
	if err == nil {
		err = freeName(ctx, name)
	}
	if err != nil {
		return err
	}
	release, err := t.locks.Acquire(ctx, keylock.ToCreateOrDrop(name)...)
	if err != nil {
		return err
	}
	defer release()
	if err := CheckNameFree(ctx, t.system, name); err != nil {
		return err
	}
	p.Uid, p.RegionId = catalog.NewUID(req.GetObjects()), t.state.Counters.RegionID(name, time.Now())
	return t.procedures.Begin(ctx, p, edits...)
}

// plan checks a request, and puts its group and its boundaries into the procedure and the edits.
func (t *Tables) plan(p *reshape.Procedure, req *wire.CreateTableRequest) ([]state.Edit, error) {
	if p.Group = req.GetGroup(); p.Group != "" {
		if err := region.CheckName("group", p.Group); err != nil {
			return nil, err
		}
	}
	if req.GetObjects() {
		if err := cmp.Or(region.CheckName("group", p.Group), t.CheckRowStore(p.Table, p.Group, false)); err != nil {
			return nil, err
		}
	}
	if len(req.GetSplitKeys()) == 0 {
		p.Total, p.Algorithm = cmp.Or(req.GetRegions(), 1), cmp.Or(req.GetAlgorithm(), "hex")
		_, err := policy.EvenSplits(p.Algorithm, p.Total)
		return nil, err
	}
	if req.GetRegions() != 0 {
		return nil, region.Errorf(region.ErrInvalid, "give split keys or a number of regions, not both")
	}
	if bytes := proto.Size(&wire.SplitKeys{Keys: req.GetSplitKeys()}); bytes > maxSplitKeyBytes {
		return nil, region.Errorf(region.ErrInvalid, "the split keys take %d bytes; the limit is %d (31 MiB)", bytes, maxSplitKeyBytes)
	}
	if n := len(req.GetSplitKeys()); n >= policy.MaxNewRegions {
		return nil, region.Errorf(region.ErrInvalid, "a table starts with 1 to %d regions, not %d", policy.MaxNewRegions, n+1)
	}
	keys, err := policy.SortSplitKeys(p.Table, req.GetSplitKeys())
	p.Total = uint64(len(keys)) + 1
	return []state.Edit{t.state.SplitKeys.Put(p.Id, &wire.SplitKeys{Keys: keys})}, err
}

func (t *Tables) finishCreate(ctx context.Context, p *reshape.Procedure) error {
	if err := t.MakeTable(ctx, p); err != nil {
		return err
	}
	return t.procedures.End(p, nil, t.state.SplitKeys.Delete(p.Id))
}

func (t *Tables) reserveCreated(p *reshape.Procedure, c *reshape.Reservations) {
	if p.Progress == 0 {
		c.Made = reshape.NoKeys
	} else {
		c.Made.End = t.boundaries(p)(p.Progress)
	}
}

// MakeTable is the step of a procedure that makes its table. That goes in the catalog first, so that
// a lookup which finds no row yet knows to wait.
func (t *Tables) MakeTable(ctx context.Context, p *reshape.Procedure) error {
	p.Show()
	setState := func(state catalog.State) error {
		if region.IsSystem(p.Table) {
			return nil
		}
		return t.system.PutEntry(ctx, catalog.Entry{Name: p.Table, UID: p.Uid, Group: p.Group, State: state})
	}
	if p.Progress == 0 {
		if err := job.RetryUntilDone(ctx, func() error { return t.NoteRebirth(ctx, p) }); err != nil {
			return err
		}
		if err := setState(catalog.Creating); err != nil {
			return err
		}
	}
	boundary := t.boundaries(p)
	if err := t.MakeRegions(ctx, p, func(i uint64) region.Range { return region.Range{Start: boundary(i), End: boundary(i + 1)} }); err != nil {
		return err
	}
	return setState(catalog.Ready)
}

// MakeRegions makes regions of a new table, given the keys of each. One change takes on a batch of
// them, and about a page of keys.
func (t *Tables) MakeRegions(ctx context.Context, p *reshape.Procedure, keysOf func(i uint64) region.Range) error {
	for c := &p.Change; p.Progress < p.Total; {
		if c.Next() == nil {
			*c = change.Change{Kind: change.Create, Phase: change.Placing}
			for i, bytes := p.Progress, 0; i < p.Total && len(c.To) < systable.BatchRegions && bytes < rpc.PageBytes; i++ {
				keys := keysOf(i)
				c.To = append(c.To, change.Placement(region.Region{Table: p.Table, UID: p.Uid, Range: keys, ID: p.RegionId}, p.Group, ""))
				bytes += len(keys.Start) + len(keys.End)
			}
		}
		edits, err := t.procedures.RunChange(ctx, p)
		if err != nil {
			return err
		}
		p.Progress += uint64(len(c.To))
		if err := t.procedures.Save(p, edits...); err != nil {
			return err
		}
	}
	p.Show()
	return nil
}

// boundaries returns the function that gives the start of a new table's ith region, or after the last its end.
func (t *Tables) boundaries(p *reshape.Procedure) func(i uint64) string {
	given, _ := t.state.SplitKeys.Get(p.Id)
	even, _ := policy.EvenSplits(p.Algorithm, p.Total) // plan has checked it, where it is used.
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
