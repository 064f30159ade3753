package manual

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
)

func ofObjects(b block) bool {
	return regexp.MustCompile(`object(test)?\.|Add\.Call|server\.Start`).MatchString(b.text)
}

// TestTheObjectsOfTheManualCompile puts each snippet of statements into a function, beside the README's program.
// A whole program is left to the test that follows its page.
func TestTheObjectsOfTheManualCompile(t *testing.T) {
	surroundings := read(t, "testdata/objects.go")
	program := surroundings
	for _, page := range pages() {
		for _, b := range blocks(t, page) {
			switch {
			case b.language != "go" || !ofObjects(b) || b.isProgram():
			case strings.HasPrefix(b.text, "var "):
				program += b.text
			default:
				program += "func _() {\n" + b.text + "_, _ = total, err\n}\n"
			}
		}
	}
	path := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(path, []byte(program), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "go", "vet", path).CombinedOutput(); err != nil || program == surroundings {
		t.Errorf("%v\n%s", err, out)
	}
}

// TestGoSnippetsCompileAndRun makes one program of them all. Those of the guide to your own servers
// are pieces of examples/counters, whose own test runs it, so here they are only compiled.
func TestGoSnippetsCompileAndRun(t *testing.T) {
	cluster := clustertest.Start(t, clustertest.Config{})
	ctx, admin := t.Context(), cluster.Client().Admin()
	err := errors.Join(admin.CreateDatabase(ctx, "shop"), admin.CreateTable(ctx, "shop:orders", client.TableSpec{}), admin.CreateTable(ctx, "orders", client.TableSpec{}))
	if err != nil {
		t.Fatal(err)
	}
	dialled, declared := regexp.MustCompile(`Dial\(ctx, "[^"]*"`), regexp.MustCompile(`(?m)^(\w+(?:, \w+)*) :=`)
	program, runnable, n := read(t, "testdata/surroundings.go"), "", 0
	for _, page := range pages() {
		for _, b := range blocks(t, page) {
			if b.language != "go" || ofObjects(b) {
				continue
			}
			n++
			program += fmt.Sprintf("\n// %s\nfunc snippet%d() error {\n%s", page, n, dialled.ReplaceAllString(b.text, "Dial(ctx, address"))
			for _, names := range declared.FindAllStringSubmatch(b.text, -1) {
				for name := range strings.SplitSeq(names[1], ", ") {
					if name != "_" {
						program += "_ = " + name + "\n"
					}
				}
			}
			if program += "return err\n}\n"; filepath.Base(page) != "own-servers.md" {
				runnable += fmt.Sprintf("snippet%d, ", n)
			}
		}
	}
	path := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(path, []byte(program+"func main() { run("+runnable+") }\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(ctx, "go", "run", path, cluster.Address()).CombinedOutput()
	if err != nil || !regexp.MustCompile(`^127\.0\.0\.1:\d+ \d+\n`).Match(out) {
		t.Errorf("%v\n%s", err, out)
	}
}
