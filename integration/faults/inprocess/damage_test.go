package inprocess

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// damage flips a bit of some text in the middle of a region's journal, and returns the region's directory.
func damage(t *testing.T, data string, r region.Route, text string) string {
	dir := filepath.Join("shards", r.UID, r.Hash())
	files, _ := filepath.Glob(filepath.Join(data, "store", dir, "*"))
	for _, file := range files {
		content, err := os.ReadFile(file)
		must(t, err)
		if at := strings.Index(string(content), text); at >= 0 {
			content[at] ^= 1
			must(t, os.WriteFile(file, content, 0o600))
			return dir
		}
	}
	t.Fatalf("none of %v holds the row", files)
	return ""
}

func TestDamageStopsOneRegionAndNamesTheFile(t *testing.T) {
	for level, text := range map[string]string{"canary": "later", region.MetaTable: "canary"} {
		t.Run(level, func(t *testing.T) {
			ctx, config := t.Context(), node.Config{Data: t.TempDir()}
			first := harness.Standalone(t, config)
			c := first.Dial()
			_, err := c.Admin().Split(ctx, region.MetaTable, meta.Boundary("b", ""))
			must(t, err)
			_, err = c.Admin().Split(ctx, region.MetaTable, meta.Boundary("d", ""))
			must(t, err)
			for _, table := range []string{"canary", "coal", "sound"} {
				must(t, c.Admin().CreateTable(ctx, table, client.TableSpec{}))
				for _, key := range []string{"first", "later", "last"} {
					_, err = c.Table(table).Put(ctx, key, map[string]string{"v": "1"})
					must(t, err)
				}
			}
			victim, err := first.Dial().Table(level).Locate(ctx, meta.Boundary("canary", ""))
			must(t, err)
			first.Crash()
			dir := damage(t, config.Data, victim, text)

			c = harness.Standalone(t, config).Dial()
			if _, err := c.Table("canary").Get(ctx, "later"); !errors.Is(err, region.ErrDamaged) || !strings.Contains(err.Error(), dir) {
				t.Errorf("a read: got %v, want damage in %s", err, dir)
			}
			_, err = c.Table("sound").Get(ctx, "later")
			must(t, err)
			faults, err := c.Admin().Check(ctx)
			if must(t, err); len(faults) == 0 || faults[0].Kind != "damaged" || !strings.Contains(faults[0].Detail, dir) {
				t.Errorf("check: got %+v, want damage in %s", faults, dir)
			}
		})
	}
}
