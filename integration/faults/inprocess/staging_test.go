package inprocess

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/app/node"
)

func TestAMigrationLeavesNoDirectoryBehind(t *testing.T) {
	data, file := t.TempDir(), filepath.Join(t.TempDir(), "legacy.json")
	must(t, os.WriteFile(file, []byte(`{"a": 1, "b": 2}`), 0o600))
	c := harness.Standalone(t, node.Config{Data: data}).Dial()
	must(t, c.Admin().CreateTable(t.Context(), "t", client.TableSpec{}))
	_, err := ingest.Migrate(t.Context(), c, "t", file, ingest.WholeObject, nil)
	must(t, err)
	if left, err := os.ReadDir(filepath.Join(data, "store", "staging")); err != nil || len(left) > 0 {
		t.Errorf("staging has %v, %v", left, err)
	}
}
