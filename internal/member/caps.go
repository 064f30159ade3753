package member

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// capPatience is how long a call waits for its turn under a table's cap, rather than be refused.
const capPatience = 500 * time.Millisecond

// caps holds the server's share of each table's `set --max-rate`. It is nil if no table has one.
type caps struct {
	byTable atomic.Pointer[map[string]*rate.Limiter]
}

// set is called by one goroutine at a time.
func (c *caps) set(shares map[string]float64) {
	if len(shares) == 0 {
		c.byTable.Store(nil)
		return
	}
	old, limiters := c.byTable.Load(), map[string]*rate.Limiter{}
	for table, share := range shares {
		burst := 1 + int(share/10)
		if old == nil || (*old)[table] == nil {
			limiters[table] = rate.NewLimiter(rate.Limit(share), burst)
			continue
		}
		limiters[table] = (*old)[table]
		limiters[table].SetLimit(rate.Limit(share))
		limiters[table].SetBurst(burst)
	}
	c.byTable.Store(&limiters)
}

func (c *caps) await(ctx context.Context, table string) error {
	limiters := c.byTable.Load()
	if limiters == nil || (*limiters)[table] == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, capPatience)
	defer cancel()
	if (*limiters)[table].Wait(ctx) != nil {
		return rpc.Portable(region.Errorf(region.ErrUnavailable, "%s is at its cap of requests a second (set --max-rate)", table))
	}
	return nil
}
