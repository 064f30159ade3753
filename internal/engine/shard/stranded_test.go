package shard

import (
	"context"
	"path"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/store"
)

// A log that is replayed late would put the old segment's bytes into a new one of the same name.
func TestAShardThatIsReinstatedNeverReusesTheNameOfASegment(t *testing.T) {
	inWorld(t, true, func(t *testing.T, w world) {
		made := map[string]bool{}
		o := open(t, w.through(func(c store.Call) error {
			if c.Op == "create" && c.Done && strings.HasPrefix(path.Base(c.Name), "journal.") {
				if made[c.Name] {
					t.Errorf("%s was made twice", c.Name)
				}
				made[c.Name] = true
			}
			return nil
		}), whole, 1)
		// With no entry between, each new journal begins at the same id as the last.
		for round := range 6 {
			if round == 3 {
				o.add("kept")
			}
			for _, name := range w.files(whole, []string{"journal", "journal", "claim"}[round%3]) {
				w.remove(name)
			}
			if err := o.try("refused"); err == nil || !o.Stranded() {
				t.Fatalf("round %d: the shard is not stranded: %v", round, err)
			}
			must(t, o.Reinstate(t.Context(), func(context.Context) error { return nil }))
			must(t, o.Recover(t.Context()))
		}
		o.add("later")
		open(t, w.store(), whole, 2).holds("kept later")
	})
}
