package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// ownerPatience is how long Inspect tries a region's owner before it turns to the master.
const ownerPatience = 2 * time.Second

// Load is how large and how busy a region is.
type Load struct {
	Route       region.Route
	Bytes, Rows uint64
	// Rate is in requests a second.
	Rate float64
	// SizeSplitKey halves the region's size, and RateSplitKey its requests. Either may be empty.
	SizeSplitKey, RateSplitKey string
	// Err says why the region could not be measured.
	Err error
}

func loadOf(m *wire.Load) Load {
	return Load{
		Route: rpc.Route(m.GetRoute()), Bytes: m.GetBytes(), Rows: m.GetRows(), Rate: m.GetRate(),
		SizeSplitKey: string(m.GetSizeSplitKey()), RateSplitKey: string(m.GetRateSplitKey()), Err: rpc.Error(m.GetError()),
	}
}

// Loads measures, in order, the regions of a table or a view that overlap keys.
func (a *Admin) Loads(ctx context.Context, table string, keys region.Range) iter.Seq2[Load, error] {
	return func(yield func(Load, error) bool) {
		table, keys, err := a.beneathViews(ctx, table, keys)
		for err == nil && !keys.Empty() {
			var page *wire.StatsResponse
			page, err = session.CallMaster(ctx, a.session, "measure "+table, wire.AdminClient.Stats, &wire.StatsRequest{Table: table, Range: rpc.WireRange(keys)})
			keys.Start = ""
			for _, m := range page.GetLoads() {
				load := loadOf(m)
				if keys.Start = load.Route.End; !yield(load, nil) {
					return
				}
			}
			if keys.Start == "" {
				break
			}
		}
		if err != nil {
			yield(Load{}, err)
		}
	}
}

// beneathViews returns the table and keys that are meant, if name is a view.
func (a *Admin) beneathViews(ctx context.Context, name string, keys region.Range) (string, region.Range, error) {
	info, err := a.describe(ctx, name, false)
	switch {
	case err != nil || info.View == nil:
		return name, keys, err
	case info.View.Inactive != "":
		return name, keys, region.Errorf(region.ErrNoTable, "view %s is inactive: %s", name, info.View.Inactive)
	default:
		return info.View.Table, keys.Intersect(info.View.TableKeys), nil
	}
}

// An Inspection is the state of one region.
type Inspection struct {
	Load
	// State is "idle", "serving", "sealed" or "damaged"; or, from the master, "unassigned" or "changing".
	State, Reason      string
	JournalID, ImageID uint64
	Followers          []Follower
}

// A Follower is a server that keeps a warm copy of a region, and how far it has come.
type Follower struct {
	Server             string
	JournalID, ImageID uint64
}

// Inspect asks the owner of the region that holds key. It asks the master if there is no owner that
// answers, or it is a user's own server.
func (a *Admin) Inspect(ctx context.Context, table, key string) (Inspection, error) {
	m, err := a.inspectOwner(ctx, table, key)
	for _, final := range []error{region.ErrNoTable, region.ErrInvalid, region.ErrDenied} {
		if errors.Is(err, final) {
			return Inspection{}, err
		}
	}
	if m == nil {
		ownerErr := err
		m, err = a.inspectAtMaster(ctx, table, key)
		if ownerErr != nil && errors.Is(err, region.ErrUnavailable) && ctx.Err() == nil {
			err = region.Errorf(region.ErrUnavailable, "%v; nor did the owner answer: %v", err, ownerErr)
		}
	}
	return Inspection{
		Load: loadOf(m.GetLoad()), State: m.GetState(), Reason: m.GetReason(), JournalID: m.GetJournalId(), ImageID: m.GetImageId(),
		Followers: convertAll(m.GetFollowers(), func(f *wire.Follower) Follower {
			return Follower{Server: f.GetServer(), JournalID: f.GetJournalId(), ImageID: f.GetImageId()}
		}),
	}, err
}

// inspectAtMaster asks the catalog only once the master has refused the name, as it does a view's: the catalog may be what is down.
func (a *Admin) inspectAtMaster(ctx context.Context, table, key string) (*wire.Inspection, error) {
	ask := func(name string) (*wire.Inspection, error) {
		return session.CallMaster(ctx, a.session, "inspect "+table, wire.AdminClient.InspectRegion, &wire.KeyRequest{Table: name, Key: []byte(key)})
	}
	m, err := ask(table)
	if errors.Is(err, region.ErrInvalid) {
		if base, keys, viewErr := a.beneathViews(ctx, table, region.Range{}); viewErr == nil && base != table && keys.Contains(key) {
			return ask(base)
		}
	}
	return m, err
}

// inspectOwner returns nothing for a user's own server, which rootmeta never dials.
func (a *Admin) inspectOwner(ctx context.Context, table, key string) (m *wire.Inspection, err error) {
	if err := checkTableAndKey(table, key); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, min(ownerPatience, cmp.Or(a.session.Timeout()/2, ownerPatience)))
	defer cancel()
	t := a.c.Table(table)
	err = t.Do(ctx, key, func(ctx context.Context, r region.Route) (err error) {
		has, err := t.of.Scope().HasRows(ctx, r)
		if has {
			m, err = wire.NewRowsClient(a.session.Conn(r.Server)).Inspect(ctx, rpc.Target(r, key))
		}
		return err
	})
	return m, err
}
