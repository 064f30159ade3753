package simulation

import (
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/region"
)

// The clock is simulated and work takes none of it, so all that this adds up is timeouts and pauses.
func TestNobodyWaitsForAFrozenServerOnceItsLeaseIsOver(t *testing.T) {
	const maxWait = 2500 * time.Millisecond
	keys := []string{"0", "1", "2", "3"}
	for _, victim := range []string{serverA, serverB, serverC} {
		t.Run(victim, func(t *testing.T) {
			stage(t, node.Config{}, client.TableSpec{SplitKeys: keys[1:]}, func(s *scene) {
				s.did(s.admin.Move(s.ctx, region.RootTable, "", victim))
				s.did(s.admin.Move(s.ctx, region.MetaTable, "", victim))
				for _, key := range keys {
					s.did(s.admin.Move(s.ctx, table, key, victim))
					s.put(key, "before")
				}
				began := time.Now()
				s.freeze(s.lookup(victim), time.Minute)
				var writes []func()
				for _, key := range keys {
					writes = append(writes, s.meanwhile(func() error {
						_, err := s.rows.Put(s.ctx, key, map[string]string{"v": "after"})
						return err
					}))
				}
				for _, wait := range writes {
					wait()
				}
				if waited := time.Since(began); waited > maxWait {
					t.Errorf("writes waited %v, want at most %v", waited, maxWait)
				}
			})
		})
	}
}
