package mutations

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var mutate = flag.Bool("mutate", false, "build each mutation, and run its test")

const moduleRoot = "../../.."

// A mutation replaces text that occurs once in the production code of a package.
type mutation struct {
	name          string
	in, from, to  string
	test, testsIn string // the test that must notice, and its package
}

// find returns the one file of a package that holds text, and its contents.
func find(t *testing.T, dir, text string, amongTests bool) (path, source string) {
	t.Helper()
	dir, err := filepath.Abs(filepath.Join(moduleRoot, dir))
	must(t, err)
	entries, err := os.ReadDir(dir)
	must(t, err)
	count := 0
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".go") && strings.HasSuffix(name, "_test.go") == amongTests {
			data, err := os.ReadFile(filepath.Join(dir, name))
			must(t, err)
			if n := strings.Count(string(data), text); n > 0 {
				path, source, count = filepath.Join(dir, name), string(data), count+n
			}
		}
	}
	if count != 1 {
		t.Fatalf("%q occurs %d times in %s, not once: bring safeguards_test.go up to date", text, count, dir)
	}
	return path, source
}

// overlay returns the flag that makes the go command see the mutation.
func (m mutation) overlay(t *testing.T) string {
	path, source := find(t, m.in, m.from, false)
	dir := t.TempDir()
	mutant, list := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(mutant, []byte(strings.Replace(source, m.from, m.to, 1)), 0o600))
	data, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: mutant}})
	must(t, err)
	must(t, os.WriteFile(list, data, 0o600))
	return "-overlay=" + list
}

// expect demands the test's own verdict. A skip, a timeout or code that does not compile gives none.
func (m mutation) expect(t *testing.T, verdict string, flags ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", "test", "./"+m.testsIn, "-v", "-count=1", "-vet=off", "-timeout=5m", "-run=^"+m.test+"$")
	cmd.Dir = moduleRoot
	// In the environment, the flags also reach the build of a program that the test runs.
	cmd.Env = append(os.Environ(), "GOFLAGS="+strings.Join(append(flags, os.Getenv("GOFLAGS")), " "))
	out, err := cmd.CombinedOutput()
	if !strings.Contains(string(out), "\n--- "+verdict+": "+m.test+" (") {
		t.Fatalf("%s did not %s (%v):\n%.4000s", m.test, verdict, err, out)
	}
}

func TestEachSafeguardAndItsTestAreStillThere(t *testing.T) {
	for _, m := range safeguards {
		t.Run(m.name, func(t *testing.T) {
			find(t, m.in, m.from, false)
			find(t, m.testsIn, "func "+m.test+"(", true)
		})
	}
}

func TestTakingOutASafeguardTurnsItsTestRed(t *testing.T) {
	if !*mutate {
		t.Skip("give -mutate")
	}
	for _, m := range safeguards {
		t.Run(m.name, func(t *testing.T) {
			m.expect(t, "PASS")
			m.expect(t, "FAIL", m.overlay(t))
			t.Logf("noticed by %s in %s", m.test, m.testsIn)
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
