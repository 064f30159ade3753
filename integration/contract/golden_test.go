package contract

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/integration/harness"
)

var update = flag.Bool("update", false, "write the golden files afresh")

// TestGolden derives from the code what scripts and programs in other languages rely on, one fact to a line.
func TestGolden(t *testing.T) {
	for name, derive := range map[string]func(*testing.T) []string{
		"proto": protoRecord, "commands": commandRecord, "json": jsonRecord, "errors": errorRecord, "http": httpRecord,
	} {
		t.Run(name, func(t *testing.T) {
			path, current := filepath.Join("testdata", "golden", name+".txt"), without(derive(t), nil)
			if *update {
				must(t, os.WriteFile(path, []byte(strings.Join(current, "\n")+"\n"), 0o666))
			}
			golden, err := os.ReadFile(path)
			must(t, err)
			if diff := cmp.Diff(linesOf(golden), current); diff != "" {
				t.Errorf("%s differs (-golden +now); see docs/compatibility.md, and run this test with -update:\n%s", path, diff)
			}
		})
	}
}

func linesOf(text []byte) []string {
	return strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' || c == '\r' })
}

// without returns the lines that are not among the others, sorted and each once.
func without(lines, others []string) []string {
	rest := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	slices.Sort(rest)
	return slices.Compact(rest)
}

var must = harness.Must
