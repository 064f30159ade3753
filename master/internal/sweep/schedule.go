package sweep

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	shardsPerRound = 32
	// A retired shard whose chunks are still in use is looked at less and less often, down to
	// maxWait; and past restAfter, only if the cluster has been used since.
	maxWait   = 10 * time.Minute
	restAfter = 30 * time.Second
)

type turn struct {
	last time.Time
	wait time.Duration
}

func (t turn) due(used time.Time) bool {
	return time.Since(t.last) >= t.wait && (t.wait <= restAfter || used.After(t.last.Add(-restAfter)))
}

// A schedule has the next turn of each retired shard, by its key.
type schedule map[string]turn

// take returns the shards for one round, and plans their next turns. Those that have waited longest
// come first, and equals at random: in any fixed order, shards whose chunks are still in use would
// take every turn of a short term.
func (s schedule) take(used time.Time) (keys []string) {
	for key, turn := range s {
		if turn.due(used) {
			keys = append(keys, key)
		}
	}
	rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	slices.SortFunc(keys, func(a, b string) int { return s[a].last.Compare(s[b].last) })
	keys = keys[:min(len(keys), shardsPerRound)]
	for _, key := range keys {
		s[key] = turn{time.Now(), min(max(2*s[key].wait, Every), maxWait)}
	}
	return keys
}
