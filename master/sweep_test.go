package master

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoRetiredShardIsSweptTwiceBeforeEachIsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds = 5
		plans, seen := sweepPlans{}, map[string]bool{}
		for i := range rounds * sweepsARound {
			plans[fmt.Sprint(i)] = sweepPlan{}
		}
		for range rounds {
			for _, key := range plans.take(time.Now()) {
				seen[key] = true
			}
			time.Sleep(2 * sweepEvery)
		}
		if len(seen) != len(plans) {
			t.Errorf("%d of %d shards had a turn", len(seen), len(plans))
		}
	})
}
