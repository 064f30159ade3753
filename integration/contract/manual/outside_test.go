package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestTheExamplesBuildInAModuleOfTheirOwn would fail if an example or its test needed an internal package.
func TestTheExamplesBuildInAModuleOfTheirOwn(t *testing.T) {
	const module = "github.com/rootmeta/rootmeta"
	dir := t.TempDir()
	checkout, err := filepath.Abs(top)
	if err == nil {
		err = os.CopyFS(dir, os.DirFS(filepath.Join(top, "examples")))
	}
	if err != nil {
		t.Fatal(err)
	}
	// With the checkout's own requirements and sums, nothing has to be looked up.
	for name, text := range map[string]string{
		"go.mod": strings.Replace(read(t, top+"/go.mod"), "module "+module, "module example.com/counters", 1),
		"go.sum": read(t, top+"/go.sum"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, args := range [][]string{
		{"mod", "edit", "-require", module + "@v0.0.0", "-replace", module + "=" + checkout},
		{"vet", "./..."},
	} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off", "GOPROXY=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, out)
		}
	}
}
