package simulation

import (
	"bytes"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

var splitCount = flag.Int("splits", 320, "how many automatic splits the master's state must stay level through")

func TestTheMastersStateStaysLevelThroughAutomaticSplits(t *testing.T) {
	const tails, splitBytes = 16, 1 << 10
	var spec client.TableSpec
	for i := range tails {
		spec.SplitKeys = append(spec.SplitKeys, fmt.Sprintf("%02d", i))
	}
	stage(t, node.Config{CheckpointEntries: 64, MergeAfter: 1000 * time.Hour, BalanceEvery: 1000 * time.Hour}, spec, func(s *scene) {
		s.set(&wire.TableSettings{SplitBytes: new(uint64(splitBytes))})
		// Rows are only added, so each retired shard has a chunk that stays in use.
		var written []client.Mutation
		uid := s.route(table, "").UID
		growTo := func(splits int) (keys int) {
			for len(s.routes(table)) < tails+1+splits {
				for range 1 + splits/tails/20 {
					for _, tail := range spec.SplitKeys {
						written = append(written, client.Mutation{Key: fmt.Sprintf("%s/%08d", tail, len(written)), Columns: map[string]string{"v": strings.Repeat("v", splitBytes*2/3)}})
					}
					s.did(s.rows.Write(s.ctx, written[len(written)-tails:]))
					time.Sleep(1500 * time.Millisecond)
				}
			}
			time.Sleep(30 * time.Second)
			for i := range 64 { // so that the images that are kept are of now
				s.did(s.admin.Move(s.ctx, table, "", addresses[2+i%3]))
			}
			for _, name := range s.named(masterDir, "chunk.") {
				data, _ := s.disk.Get(s.ctx, name) // It may have just been trimmed.
				keys = max(keys, bytes.Count(data, []byte(uid+"/")))
			}
			t.Logf("at %d regions, the master's state has %d keys of the table", len(s.routes(table)), keys)
			return keys
		}
		if half, all := growTo(*splitCount/2), growTo(*splitCount); max(half, all) > 64 {
			t.Errorf("the master's state went from %d keys to %d", half, all)
		}

		archived := func() (n int) {
			for _, err := range s.client.Table(region.CatalogTable).Scan(s.ctx, region.Prefix("retired/")) {
				s.must(err)
				n++
			}
			return n
		}
		before := archived()
		if before < *splitCount/2 {
			t.Fatalf("only %d retired shards are in the catalog", before)
		}
		deletes := make([]client.Mutation, len(written))
		for i, m := range written {
			deletes[i] = client.Mutation{Key: m.Key, Delete: true}
		}
		for _, mutations := range [][]client.Mutation{deletes, written} { // Two images of each region are kept.
			s.did(s.rows.Write(s.ctx, mutations))
			s.did(s.admin.Checkpoint(s.ctx, table))
		}
		// That is too soon for the rotation, so it shows that hints are heeded.
		if time.Sleep(5 * time.Second); archived() > before-10*tails {
			t.Errorf("once their rows have been rewritten, %d of %d retired shards are left", archived(), before)
		}
		if n := s.countRows(); n != len(written) {
			t.Errorf("%d rows are left of %d", n, len(written))
		}
		s.expectFaults(s.admin.DeepCheck, nil)
		growTo(*splitCount + 6*tails)
		before = archived()
		s.must(s.admin.DropTable(s.ctx, table))
		if before == 0 || archived() > 0 {
			t.Errorf("of %d retired shards, %d outlive their table", before, archived())
		}
	})
}
