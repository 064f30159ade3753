package manual

import (
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/internal/app/cli"
)

// commandLines returns the lines of a block that call rootmeta, without any prompt.
func commandLines(b block) (lines []string) {
	calls := regexp.MustCompile(`^(\$ )?(\S+ .*\| )?rootmeta `)
	for line := range strings.Lines(strings.ReplaceAll(b.text, "\\\n", "")) {
		if b.language != "go" && calls.MatchString(line) {
			lines = append(lines, strings.TrimSpace(strings.TrimPrefix(line, "$ ")))
		}
	}
	return lines
}

// TestCommandsOfTheGuidesRun follows the pages that need only a cluster and some files, in order.
func TestCommandsOfTheGuidesRun(t *testing.T) {
	dir := t.TempDir()
	if _, err := fleet.Build(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	var events bytes.Buffer
	zip := gzip.NewWriter(&events)
	_, _ = zip.Write([]byte(`{"id": "1", "kind": "login"}` + "\n"))
	_ = zip.Close()
	for name, content := range map[string]string{
		"countries.csv":            "code,name\nPRT,Portugal\n",
		"events.jsonl.gz":          events.String(),
		"store/config/topics.json": `{"topicConfigTable": {"orders": {"perm": 6}}}`,
		"legacy.json":              `{"version": 3, "users": {"u1": {"admin": false}}}`,
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
			t.Fatalf("cannot write %s: %v", name, err)
		}
	}
	cluster := clustertest.Start(t, clustertest.Config{})
	for _, page := range []string{"README.md", "docs/import.md", "docs/savepoints.md", "docs/protocol.md"} {
		ran := 0
		for _, b := range blocks(t, filepath.Join(top, page)) {
			for _, line := range commandLines(b) {
				if strings.HasPrefix(line, "rootmeta standalone") {
					continue
				}
				shell := exec.CommandContext(t.Context(), "sh", "-c", line)
				shell.Dir, shell.Env = dir, append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "ROOTMETA_CLUSTER="+cluster.Address())
				if out, err := shell.CombinedOutput(); err != nil {
					t.Errorf("%s: %s: %v\n%s", page, line, err, out)
				}
				ran++
			}
		}
		if ran == 0 {
			t.Errorf("found no command in %s", page)
		}
	}
}

// TestEveryCommandShownExistsWithItsFlags covers those that need other machines or a damaged region too.
func TestEveryCommandShownExistsWithItsFlags(t *testing.T) {
	for _, page := range pages() {
		for _, b := range blocks(t, page) {
			for _, line := range commandLines(b) {
				_, line, _ = strings.Cut(line, "rootmeta ")
				args := strings.Fields(line)
				if end := slices.IndexFunc(args, func(arg string) bool { return strings.ContainsAny(arg[:1], "#&|>") }); end >= 0 {
					args = args[:end]
				}
				var out strings.Builder
				status := cli.Run(t.Context(), append(args, "--help"), cli.Environment{Stdout: &out, Stderr: &out, Getenv: func(string) string { return "" }})
				if status != 0 || !strings.Contains(out.String(), "rootmeta "+args[0]) {
					t.Errorf("%s: rootmeta %s: %s", page, line, &out)
				}
			}
		}
	}
}
