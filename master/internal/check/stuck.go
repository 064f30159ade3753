package check

import (
	"context"
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/systable"
	"github.com/rootmeta/rootmeta/region"
)

const (
	faultStuck = "stuck"
	// stuckPatience is how long a part of a check may wait before it looks for a procedure that is to blame.
	stuckPatience = systable.TryTimeout + 5*time.Second
)

// stuck returns a fault for each stuck procedure of some tables.
func (c *Checker) stuck(ofTable func(string) bool) (faults []*wire.Fault) {
	for _, p := range c.jobs.Procedures() {
		if p.GetStuck() && ofTable(p.GetTable()) {
			detail := fmt.Sprintf("procedure %s, of kind %s, cannot get past %s", p.GetId(), p.GetKind(), p.GetWaiting())
			faults = append(faults, &wire.Fault{Fault: faultStuck, Table: p.GetTable(), Region: p.GetRegion(), Detail: detail})
		}
	}
	return faults
}

// unlessStuck runs a part of a check, and ends it if it waits for a procedure that is stuck: one of its
// table, which holds the lock, or after a while one of a system table, which may have closed the index.
func (c *Checker) unlessStuck(ctx context.Context, table string, part func(context.Context) error) (stuck []*wire.Fault, err error) {
	const lookEvery = 250 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	watched := make(chan []*wire.Fault)
	go func() {
		var found []*wire.Fault
		for began := time.Now(); found == nil && wait.Sleep(ctx, lookEvery) == nil; {
			found = c.stuck(func(its string) bool {
				return its == table || region.IsSystem(its) && time.Since(began) > stuckPatience
			})
		}
		cancel()
		watched <- found
	}()
	err = part(ctx)
	cancel()
	if stuck = <-watched; stuck != nil && err != nil {
		return stuck, nil
	}
	return nil, err
}
