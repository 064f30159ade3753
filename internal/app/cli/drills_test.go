package cli

import (
	"io"
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestTheDrillsOfObjects types the manual's commands, which need a program with a table of objects.
func TestTheDrillsOfObjects(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	dir, variables := t.TempDir(), map[string]string{"OBJECTS": "account"}
	getenv := func(name string) string { return variables[name] }
	server, interrupt := launch([]string{"standalone", "--data", dir + "/data", "--servers", "1", "--listen", "127.0.0.1:0"}, nil, io.Discard, getenv)
	defer interrupt()
	ready, _ := server.ReadString('\n')
	cluster := strings.TrimSpace(strings.TrimPrefix(ready, "ready "))

	// run returns what some lines have printed. Only one that asks for --yes may fail.
	run := func(lines string) string {
		t.Helper()
		var out strings.Builder
		for line := range strings.Lines(strings.ReplaceAll(lines, "backups", dir+"/backups")) {
			args := strings.Fields(line + " --cluster " + cluster)[1:]
			if Run(t.Context(), args, Environment{Stdout: &out, Stderr: &out, Getenv: getenv}) != exitDone && !strings.Contains(line, "revert") {
				t.Fatalf("%s has failed:\n%s", line, &out)
			}
		}
		return out.String()
	}
	expect := func(lines, story string) {
		t.Helper()
		if printed := run(lines); !regexp.MustCompile("(?s)" + story).MatchString(printed) {
			t.Errorf("%s: want %s in:\n%s", lines, story, printed)
		}
	}
	_, drills, _ := strings.Cut(string(page), "### Undo a bad deploy")
	blocks := strings.Split(drills, "```\n")

	run("rootmeta call account alice add 1\nrootmeta call account mary add 1")
	run(blocks[1])
	run("rootmeta call account alice add 100\nrootmeta call account mary add 100\nrootmeta call account nina add 100")
	expect(blocks[3], `mary +put back\nnina +remove\n.*add --yes.*\nput back 1 object and removed 1\n.*count +1\n`)
	expect(blocks[5]+"rootmeta call account alice add 1", `\n8\n$`)

	expect(blocks[7], `count +8\n.*cleared alice\nit has no entries\n`)
	expect(blocks[9], `before-deploy`)
	expect("rootmeta savepoint list backups", `^[^\n]*\n[^\n]*after-erasure[^\n]*\n$`)
	expect("rootmeta savepoint restore backups/after-erasure --table account=copy\nrootmeta scan copy --to m --json", `restored 1 table and 0 views\n$`)
}
