package discover

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxAsked = 4 // nodes, in one call of Cluster
	// The question is often where the regions of a frozen node have gone, and that node may be the first asked.
	hedgeAfter = 200 * time.Millisecond
)

// A reply is how the call to one node ended.
type reply struct {
	address string
	info    *wire.ClusterResponse
	err     error
}

// askNodes returns the first answer. It asks one more node whenever one fails or the last has been silent
// for hedgeAfter, and goes on waiting for the others. A denial is final unless one of those answers.
func (f *Finder) askNodes(ctx context.Context) (*wire.ClusterResponse, string, error) {
	var calls sync.WaitGroup
	defer calls.Wait()
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()

	var tried, silent, failures []string
	var denial reply
	replies := make(chan reply, maxAsked)
	for more := true; ; more = len(tried) < maxAsked && denial.err == nil && ctx.Err() == nil {
		var hedge <-chan time.Time
		if address, patience := f.nextInformer(tried); more && address != "" {
			tried, silent, hedge = append(tried, address), append(silent, address), time.After(hedgeAfter)
			calls.Go(func() { replies <- f.askNode(wanted, address, patience) })
		}
		if len(silent) == 0 {
			break
		}
		select {
		case <-hedge:
		case r := <-replies:
			f.report(ctx, r.address, r.err)
			at := slices.Index(silent, r.address)
			switch {
			case r.err == nil:
				for _, overtaken := range silent[:at] {
					f.report(ctx, overtaken, region.Errorf(region.ErrUnavailable, "%s was asked later, and answered first", r.address))
				}
				return f.accept(r.info, r.address), r.address, nil
			case unhelpful(r.err):
				failures = append(failures, r.err.Error())
			default:
				denial = r
			}
			silent = slices.Delete(silent, at, at+1)
		}
	}
	if denial.err != nil {
		return nil, denial.address, denial.err
	}
	return nil, strings.Join(tried, ","), region.Errorf(region.ErrUnavailable, "%s", strings.Join(failures, "; "))
}

func (f *Finder) nextInformer(tried []string) (address string, patience time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.nodes.informer(f.informer, f.doubted, tried)
}

func (f *Finder) askNode(ctx context.Context, address string, patience time.Duration) reply {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	info, err := wire.NewGatewayClient(f.pool.Conn(address)).Cluster(ctx, &wire.ClusterRequest{})
	return reply{address, info, err}
}
