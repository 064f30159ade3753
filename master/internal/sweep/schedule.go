package sweep

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	shardsPerRound = 1024
	// A retired shard whose chunks are still in use is looked at less and less often, down to
	// maxWait; and past restAfter, only if the cluster has been used since.
	maxWait   = 512 * Every
	restAfter = 30 * time.Second
)

type turn struct {
	last time.Time
	wait time.Duration
}

// due goes by the clock's own multiples of the wait. So shards have their turns together, and share the
// reading of the live regions' images.
func (t turn) due(used time.Time) bool {
	return !time.Now().Before(t.last.Truncate(t.wait).Add(t.wait)) && (t.wait <= restAfter || used.After(t.last.Add(-restAfter)))
}

// A schedule has the next turn of each retired shard, by its key.
type schedule map[string]turn

// hurry gives a shard a turn in the next round, and a few soon after.
func (s schedule) hurry(key string) {
	if _, listed := s[key]; listed {
		s[key] = turn{}
	}
}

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
