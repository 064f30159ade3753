package simulation

import (
	"context"
	"strconv"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/object"
)

func TestACallGetsHigherVersionsThanAnyInAnEarlierLifeOfItsTable(t *testing.T) {
	const name = "versioned"
	// A clearing takes a version, and stores it.
	take := object.NewMethod[struct{}, uint64](name, "take")
	handler := object.Handler(method.NewHandler(name, take.Name, false, func(_ context.Context, txn *method.Txn, _ []byte) ([]byte, error) {
		txn.Clear()
		return strconv.AppendUint(nil, txn.Version(), 10), nil
	}))
	restore := func(options savepoint.Options) func(*scene, *savepoint.Savepoint) {
		return func(s *scene, saved *savepoint.Savepoint) {
			plan, err := savepoint.Prepare(s.ctx, s.client, saved, options, nil)
			s.must(err)
			s.must(plan.Restore(s.ctx, nil))
		}
	}
	for how, bringBack := range map[string]func(*scene, *savepoint.Savepoint){
		"restored":               restore(savepoint.Options{}),
		"restored in one region": restore(savepoint.Options{Regions: 1}),
		"created again": func(s *scene, _ *savepoint.Savepoint) {
			s.must(node.CreateTables(s.ctx, s.client, s.programs[objectsA]))
		},
	} {
		t.Run(how, func(t *testing.T) {
			onBothStores(t, node.Config{}, client.TableSpec{}, func(s *scene) {
				s.runProgram(s.client, objectsA, handler)
				s.did(s.admin.Split(s.ctx, name, "m"))
				s.did(take.Call(s.ctx, s.client, "a", struct{}{}))
				files := store.NewMemory()
				contents, err := savepoint.Select(s.ctx, s.client, []string{name})
				s.must(err)
				s.did(savepoint.Create(s.ctx, s.client, contents, files, nil))
				saved, err := savepoint.Read(s.ctx, files)
				s.must(err)

				highest := map[string]uint64{}
				for range 3 {
					for _, key := range []string{"a", "z", "a", "z"} { // The second region is empty in the savepoint.
						version, err := take.Call(s.ctx, s.client, key, struct{}{})
						if s.must(err); version <= highest[key] {
							t.Fatalf("%s is at version %d, and has been at %d", key, version, highest[key])
						}
						highest[key] = version
					}
					s.must(s.admin.DropTable(s.ctx, name))
					bringBack(s, saved)
				}
			})
		})
	}
}
