package main

import (
	"context"
	"fmt"
	"sort"
	"sync/atomic"
	"unsafe"

	"github.com/pingcap/kvproto/pkg/metapb"
	"github.com/pingcap/log"
	"github.com/tikv/client-go/v2/tikv"
	pd "github.com/tikv/pd/client"
	"github.com/tikv/pd/client/clients/router"
	"github.com/tikv/pd/client/opt"
	"go.uber.org/zap/zapcore"
)

const tikvBackoffMillis = 1000

// A placementDriver answers client-go's region cache from a layout, and counts the questions.
type placementDriver struct {
	pd.Client
	layout layout
	asked  atomic.Uint64
}

func (*placementDriver) GetClusterID(context.Context) uint64 { return 1 }

// GetStore gives an address that is never dialled: no request is sent.
func (*placementDriver) GetStore(_ context.Context, id uint64) (*metapb.Store, error) {
	return &metapb.Store{Id: id, Address: "127.0.0.1:0"}, nil
}

func (*placementDriver) GetAllStores(context.Context, ...opt.GetStoreOption) ([]*metapb.Store, error) {
	return nil, nil
}

func (p *placementDriver) GetRegion(_ context.Context, key []byte, _ ...opt.GetRegionOption) (*router.Region, error) {
	p.asked.Add(1)
	starts := p.layout.starts
	i := sort.Search(len(starts), func(i int) bool { return starts[i] > string(key) }) - 1
	leader := &metapb.Peer{Id: uint64(i + 1), StoreId: uint64(1 + i%regionServers)}
	return &router.Region{Leader: leader, Meta: &metapb.Region{
		Id: uint64(i + 1), StartKey: []byte(starts[i]), EndKey: []byte(p.layout.end(i)),
		RegionEpoch: &metapb.RegionEpoch{ConfVer: 1, Version: 1}, Peers: []*metapb.Peer{leader},
	}}, nil
}

// A tikvCache is client-go's region cache, holding every region of a layout.
type tikvCache struct {
	cache  *tikv.RegionCache
	driver *placementDriver
}

func (t *trial) tikvCache(ctx context.Context, l layout) (*tikvCache, error) {
	log.SetLevel(zapcore.FatalLevel)
	c := &tikvCache{driver: &placementDriver{layout: l}}
	c.cache = tikv.NewRegionCache(c.driver)
	t.cleanup(c.cache.Close)
	backoffer := tikv.NewBackoffer(ctx, tikvBackoffMillis)
	for i, key := range l.inside {
		location, err := c.cache.LocateKey(backoffer, []byte(key))
		if err != nil {
			return nil, err
		}
		if string(location.StartKey) != l.starts[i] {
			return nil, fmt.Errorf("client-go gave the wrong route for region %d", i)
		}
	}
	return c, nil
}

// hits is client-go's side of a comparison of cached lookups.
func (c *tikvCache) hits(ctx context.Context, t *trial, goroutines int, probes []string) side {
	return func() (float64, error) {
		before := c.driver.asked.Load()
		each, _, err := spin(goroutines, t.spinLength(), probes, func(batch []string) error {
			backoffer := tikv.NewBackoffer(ctx, tikvBackoffMillis)
			for _, key := range batch {
				// Its callers have bytes already, so it is not charged for a copy.
				if _, err := c.cache.LocateKey(backoffer, unsafe.Slice(unsafe.StringData(key), len(key))); err != nil {
					return err
				}
			}
			return nil
		})
		if misses := c.driver.asked.Load() - before; err == nil && misses > 0 {
			err = fmt.Errorf("%d of client-go's lookups were misses", misses)
		}
		return each, err
	}
}

// lookup returns a function that does nothing but one lookup.
func (c *tikvCache) lookup(ctx context.Context, key string) func() {
	backoffer, raw := tikv.NewBackoffer(ctx, tikvBackoffMillis), []byte(key)
	return func() { _, _ = c.cache.LocateKey(backoffer, raw) }
}
