package sweep

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestNoRetiredShardIsSweptTwiceBeforeEachIsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rounds = 5
		plans, seen := schedule{}, map[string]bool{}
		for i := range rounds * shardsPerRound {
			plans[fmt.Sprint(i)] = turn{}
		}
		for range rounds {
			for _, key := range plans.take(time.Now()) {
				seen[key] = true
			}
			time.Sleep(2 * Every)
		}
		if len(seen) != len(plans) {
			t.Errorf("%d of %d shards had a turn", len(seen), len(plans))
		}
	})
}
