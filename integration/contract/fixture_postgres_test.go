package contract

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/location"
)

// The fixture of a database is one file, from pg_dump.
const dumpName = "dump.sql"

func TestEveryDatabaseOpensWhole(t *testing.T) { eachFixture(t, "database-*", checkDatabase) }

func checkDatabase(t *testing.T, data string, recorded []string) {
	dump, err := os.ReadFile(filepath.Join(data, "store", dumpName))
	must(t, err)
	database := fixture.Postgres(t)
	database.Load(dump)
	checkStore(t, func() cluster { return startRolesOn(t, openDatabase(t, database), node.Config{}) }, recorded)
}

func writeDatabase(t *testing.T, path string) {
	database, dir := fixture.Postgres(t), t.TempDir()
	lines, _ := liveTwice(t, openDatabase(t, database), func(cluster) {})
	must(t, os.WriteFile(filepath.Join(dir, dumpName), database.Dump(), 0o666))
	pack(t, path, dir, lines)
}

func openDatabase(t *testing.T, database *fixture.PostgresServer) store.Store {
	files, err := location.OpenDatabase(t.Context(), database.URL(), "", slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(func() { must(t, files.Close()) })
	return files
}
