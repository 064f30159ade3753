package ui

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

const (
	maxBuckets    = 128 // even
	maxShares     = 10  // servers named for one bucket
	maxCachedBars = 128
	// pagePatience is for a listing that is under way, which is too costly to give up lightly.
	pagePatience = 15 * time.Second
	// restPerRegion is for how long a bar is kept: half a minute for a million regions.
	restPerRegion = 30 * time.Microsecond
)

// A window is what a bar shows: the regions of a table that overlap some keys.
type window struct {
	table string
	keys  region.Range
}

// A bar is a run of regions in a bounded number of buckets. All but the last hold equally many.
type bar struct {
	Regions  int      `json:"regions"`
	Buckets  []bucket `json:"buckets"`
	End      string   `json:"end"`
	EndOrder string   `json:"endOrder"`
}

type bucket struct {
	Start   string `json:"start"`
	Order   string `json:"order"`
	Regions int    `json:"regions"`
	// Shares are those of the servers with most regions here, in order of name. No server is "".
	Shares []share `json:"shares"`
	// Rate adds up only the regions that are among their servers' busiest.
	Rate float64 `json:"rate"`
}

type share struct {
	Server  string `json:"server"`
	Regions int    `json:"regions"`
}

func (b bar) Rest() time.Duration { return time.Duration(b.Regions) * restPerRegion }

func (p *Page) bar(ctx context.Context, query url.Values) (bar, error) {
	table, from, err := tableAndKey(query)
	if err != nil {
		return bar{}, err
	}
	to, err := parseKey(table, query.Get("end"))
	if err != nil {
		return bar{}, err
	}
	return p.bars.Get(ctx, window{table, region.Range{Start: from, End: to}})
}

// readBar reads only the index. It asks no region how busy it is, since that would load the region.
func (p *Page) readBar(ctx context.Context, w window) (bar, error) {
	o, _ := p.overview(ctx, nil) // Without it a bar only lacks its heat.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(patience, cancel)
	defer stalled.Stop()
	var t tally
	for route, err := range p.Client.Table(w.table).Routes(ctx, w.keys) {
		if err != nil && ctx.Err() != nil {
			err = region.Errorf(region.ErrUnavailable, "the index is not answering for %s: %v", w.table, err)
		}
		if err != nil {
			return bar{}, err
		}
		if t.add(route, o.rates[route.Epoch]); t.regions%maxBuckets == 0 {
			stalled.Reset(pagePatience)
		}
	}
	return t.bar(w.table), nil
}

// A tally sorts regions into buckets in one pass, without knowing how many will come: when it runs
// out of buckets, it joins them in pairs. The zero value is empty.
type tally struct {
	regions  int
	doubling int // a full bucket has 1<<doubling regions
	heaps    []heap
	end      string
}

// A heap is a bucket in the making.
type heap struct {
	start   string
	regions int
	servers map[string]int
	rate    float64
}

func (t *tally) add(r region.Route, rate float64) {
	if t.regions == maxBuckets<<t.doubling {
		t.joinPairs()
	}
	if t.regions == len(t.heaps)<<t.doubling {
		// A route's keys share memory with its whole page.
		t.heaps = append(t.heaps, heap{start: strings.Clone(r.Start), servers: map[string]int{}})
	}
	h := &t.heaps[len(t.heaps)-1]
	h.regions++
	h.servers[r.Server]++
	h.rate += rate
	t.regions++
	t.end = r.End
}

func (t *tally) joinPairs() {
	for i := range maxBuckets / 2 {
		left, right := t.heaps[2*i], t.heaps[2*i+1]
		left.regions += right.regions
		left.rate += right.rate
		for server, n := range right.servers {
			left.servers[server] += n
		}
		t.heaps[i] = left
	}
	t.heaps = t.heaps[:maxBuckets/2]
	t.doubling++
}

func (t *tally) bar(table string) bar {
	b := bar{Regions: t.regions, Buckets: make([]bucket, len(t.heaps)), End: strings.Clone(showKey(table, t.end)), EndOrder: orderOf(t.end)}
	for i, h := range t.heaps {
		b.Buckets[i] = bucket{Start: showKey(table, h.start), Order: orderOf(h.start), Regions: h.regions, Shares: h.shares(), Rate: h.rate}
	}
	return b
}

// shares never leaves out the regions that have no server, however few they are.
func (h heap) shares() []share {
	names := slices.Sorted(maps.Keys(h.servers))
	named := names
	if names[0] == "" {
		named = names[1:]
	}
	slices.SortStableFunc(named, func(a, b string) int { return h.servers[b] - h.servers[a] })
	names = names[:min(len(names), maxShares)]
	slices.Sort(names)
	shares := make([]share, len(names))
	for i, name := range names {
		shares[i] = share{name, h.servers[name]}
	}
	return shares
}
