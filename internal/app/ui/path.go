package ui

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// A path is the way to a key, read afresh. Each part that fails says why, and the others still show.
type path struct {
	// Asked is the table, or the view that leads to it.
	Asked string `json:"asked"`
	// Steps run from -ROOT- down to the key's table.
	Steps []step `json:"steps"`
	// Owner is missing if the last step failed.
	Owner *owner `json:"owner,omitempty"`
	// Object says that the key is an object's.
	Object bool `json:"object"`
}

// A step is a region on the path, as the level above it names it.
type step struct {
	Table string `json:"table"`
	// Order places the key that is sought in this table.
	Order  string `json:"order"`
	Region string `json:"region"`
	Start  string `json:"start"`
	End    string `json:"end"`
	Server string `json:"server"`
	Epoch  uint64 `json:"epoch"`
	// Micros is for how long the level above took to answer.
	Micros int64  `json:"micros"`
	Error  string `json:"error,omitempty"`
}

// An owner is what is known of the region at the end of a path.
type owner struct {
	State     string     `json:"state"`
	Reason    string     `json:"reason"`
	Rows      uint64     `json:"rows"`
	Bytes     uint64     `json:"bytes"`
	Rate      float64    `json:"rate"`
	JournalID uint64     `json:"journal"`
	ImageID   uint64     `json:"image"`
	Followers []follower `json:"followers,omitempty"`
	Micros    int64      `json:"micros"`
	Error     string     `json:"error,omitempty"`
}

type follower struct {
	Server string `json:"server"`
	Behind uint64 `json:"behind"`
}

// path works upwards, since it is a region's row, not the key, that says which region of the index holds it.
func (p *Page) path(ctx context.Context, query url.Values) (found path, err error) {
	table, key, err := tableAndKey(query)
	if err != nil {
		return path{}, err
	}
	found.Asked = table
	for more := true; more; {
		began := time.Now()
		var route region.Route
		route, key, err = p.locate(ctx, table, key)
		if errors.Is(err, region.ErrNoTable) || errors.Is(err, region.ErrInvalid) {
			return path{}, err
		}
		if errors.Is(err, rpc.ErrClosed) { // This says nothing of the cluster.
			return path{}, region.Errorf(region.ErrUnavailable, "the node that serves this page is stopping")
		}
		s := step{Table: table, Order: orderOf(key), Micros: time.Since(began).Microseconds(), Error: message(err)}
		if err != nil {
			key = meta.Probe(table, key)
		} else {
			table = route.Table
			s.Table, s.Region, s.Server, s.Epoch = table, route.Name(), route.Server, route.Epoch
			s.Start, s.End = showKey(table, route.Start), showKey(table, route.End)
			if len(found.Steps) == 0 {
				found.Owner, found.Object = p.inspect(ctx, table, key), isObject(route, key)
			}
			key = meta.Key(route.Region)
		}
		found.Steps = append(found.Steps, s)
		table, more = root.Above(table)
	}
	slices.Reverse(found.Steps)
	return found, nil
}

// locate reads the route of a key from the index, not from the cache, and does not wait for a region to get a server.
// The empty key stands for the first key of a view, so it also returns the key that was meant.
func (p *Page) locate(ctx context.Context, table, key string) (_ region.Route, meant string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for route, err := range p.Client.Table(table).Routes(ctx, region.Range{Start: key}) {
		if err != nil || route.Table == table {
			return route, key, err
		}
		if key = cmp.Or(key, route.Start); route.Contains(key) { // A view cuts routes short, which changes their names.
			return p.locate(ctx, route.Table, key)
		}
		break
	}
	return region.Route{}, key, region.Errorf(region.ErrInvalid, "the key is outside the view %s", table)
}

func (p *Page) inspect(ctx context.Context, table, key string) *owner {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	i, err := p.Client.Admin().Inspect(ctx, table, key)
	o := &owner{
		State: i.State, Reason: i.Reason, Rows: i.Rows, Bytes: i.Bytes, Rate: i.Rate, JournalID: i.JournalID, ImageID: i.ImageID,
		Micros: time.Since(began).Microseconds(), Error: message(err),
	}
	for _, f := range i.Followers {
		o.Followers = append(o.Followers, follower{f.Server, i.JournalID - min(i.JournalID, f.JournalID)})
	}
	return o
}
