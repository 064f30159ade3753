package discover

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// A node that failed is passed over for this long, unless the others have failed since.
	shunFor = 30 * time.Second
	// The wait for a node's answer doubles with each failure in a row, so a slow node is heard in the end.
	firstPatience = time.Second
	maxDoublings  = 2
)

// A roster is the known nodes, and how each has behaved.
type roster struct {
	seeds    []string
	all      []string // the seeds, and then those learned
	failures map[string]failure
	count    uint64 // of failures; the clock may not tell two apart
	current  string // the favourite
	offset   int    // spreads the clients of ZooKeeper over the nodes
}

type failure struct {
	at     time.Time
	number uint64
	inARow int
}

func newRoster(seeds []string) roster {
	r := roster{seeds: seeds, all: seeds, failures: map[string]failure{}}
	if len(seeds) == 0 {
		r.offset = rand.Int()
	}
	return r
}

func (r *roster) empty() bool { return len(r.all) == 0 }

// learn replaces the learned nodes. An answer that names none, as after a wipe, teaches nothing.
func (r *roster) learn(info *wire.ClusterResponse) {
	learned := slices.Concat(info.GetRegionServers(), info.GetMasters())
	if len(learned) == 0 {
		return
	}
	learned = slices.DeleteFunc(learned, func(address string) bool { return slices.Contains(r.seeds, address) })
	first := r.offset % max(len(learned), 1)
	r.all = slices.Concat(r.seeds, learned[first:], learned[:first])
	maps.DeleteFunc(r.failures, func(address string, _ failure) bool { return !slices.Contains(r.all, address) })
	if !slices.Contains(r.all, r.current) {
		r.current = ""
	}
}

func (r *roster) record(address string, failed bool) {
	if !failed {
		delete(r.failures, address)
		return
	}
	r.count++
	r.failures[address] = failure{at: time.Now(), number: r.count, inARow: r.failures[address].inARow + 1}
	if r.current == address {
		r.current = ""
	}
}

// favourite returns the same node until it fails, and "" if none is known.
func (r *roster) favourite() string {
	if r.current == "" {
		r.current = r.best(0, nil)
	}
	return r.current
}

// informer returns the node to ask about the cluster, and how long to wait for it. That is the
// last one again, or the next if it was doubted; "" if all have been tried.
func (r *roster) informer(last string, doubted bool, tried []string) (string, time.Duration) {
	from := slices.Index(r.all, last)
	if doubted || from < 0 {
		from++
	}
	address := r.best(from, tried)
	return address, firstPatience << min(r.failures[address].inARow, maxDoublings)
}

// best returns the first node, going round from an index, that is not shunned; or else the one
// whose failure is oldest.
func (r *roster) best(from int, skip []string) string {
	var oldest string
	for i := range r.all {
		address := r.all[(from+i)%len(r.all)]
		if slices.Contains(skip, address) {
			continue
		}
		f, failed := r.failures[address]
		if !failed || time.Since(f.at) > shunFor {
			return address
		}
		if oldest == "" || f.number < r.failures[oldest].number {
			oldest = address
		}
	}
	return oldest
}
