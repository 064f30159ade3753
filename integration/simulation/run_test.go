package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/storm"
	"github.com/rootmeta/rootmeta/region"
)

// A feature is something that users do, beside the reads, writes and changes of layout that every seed has.
// It is set going before the faults, and what it returns is called once they are healed and all work has stopped.
type feature struct {
	name  string
	start func(*run) (verify func())
}

var features = []feature{
	{"crowd", crowd},
	{"scans", scans},
	{"batched writes", batchedWrites},
	{"conditional writes", conditionalWrites},
	{"watch", watch},
	{"objects", objectsAndAlarms},
	{"own servers", ownServers},
	{"create and drop", createAndDrop},
	{"restore", dropAndRestore},
	{"consistent savepoint", consistentSavepoints},
	{"repair", damageAndRepair},
	{"automatic splits", automaticSplits},
	{"drain", drains},
	{"pins", pins},
	{"messages", messages},
}

// drawFeatures picks about three. A seed with all would take its steps so fast that every fault struck at the start.
// The one that is named, if any, is always among them.
func drawFeatures(random *rand.Rand, always string) []feature {
	return slices.DeleteFunc(slices.Clone(features), func(f feature) bool { return random.IntN(5) > 0 && f.name != always })
}

// A run is one seed under way.
type run struct {
	*scene
	keys    []string
	traffic *traffic
	shapers []*storm.Shaper
	tables  []string // that are to be there at the end

	stopped    atomic.Bool
	working    sync.WaitGroup
	operations atomic.Int64
}

// A step is one round of a user's work.
type step func(c *client.Client, random *rand.Rand) error

// repeat has a client of its own take steps, up to a pause apart, until the run stops.
func (r *run) repeat(name string, pause time.Duration, do step) {
	c, random := r.dial(name), r.dice(name)
	r.t.Cleanup(r.stop)
	r.working.Go(func() {
		for time.Sleep(time.Duration(random.Int64N(int64(pause)))); !r.stopped.Load(); time.Sleep(time.Duration(random.Int64N(int64(pause)))) {
			if err := do(c, random); err != nil {
				r.t.Errorf("%s: %v", name, err)
				return
			}
			r.operations.Add(1)
		}
	})
}

func (r *run) stop() {
	r.stopped.Store(true)
	r.working.Wait()
}

func (r *run) create(name string, spec client.TableSpec) {
	r.must(r.admin.CreateTable(r.ctx, name, spec))
	r.tables = append(r.tables, name)
}

// shape has a table split, merged and moved throughout.
func (r *run) shape(name, group string) {
	r.shapers = append(r.shapers, &storm.Shaper{Client: r.client, Table: name, Group: group, Keys: r.keys, Random: r.dice("shaper")})
}

// unless returns err, unless it is of one of the kinds.
func unless(err error, kinds ...error) error {
	if slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		return nil
	}
	return err
}

func second[T any](_ T, err error) error { return err }

func put(ctx context.Context, t *client.Table, key, value string, options ...client.WriteOption) (version uint64, _ error) {
	return t.Put(ctx, key, map[string]string{"v": value}, options...)
}

// contents returns the values of a table, by key.
func contents(ctx context.Context, t *client.Table) (map[string]string, error) {
	values := map[string]string{}
	for row, err := range t.Scan(ctx, region.Range{}) {
		if err != nil {
			return nil, err
		}
		values[row.Key] = row.Columns["v"]
	}
	return values, nil
}
