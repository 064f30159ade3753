package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// released is the commit of the first release, whose store has format 1.
const released = "39acb48"

// BuildRelease returns the released command and example. Their source is always in one place, so that Go's cache serves.
func BuildRelease(t *testing.T) (command, example string) {
	run := func(dir string, argv ...string) error {
		cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", strings.Join(argv, " "), err, out)
		}
		return nil
	}
	must := (&Fleet{T: t}).must
	if err := run("", "git", "cat-file", "-e", released+"^{commit}"); err != nil {
		t.Skipf("it needs the repository's history, with commit %s: %v", released, err)
	}
	cache, err := os.UserCacheDir()
	must(err)
	source, built := filepath.Join(cache, "rootmeta", "release-"+released), t.TempDir()
	if _, err := os.Stat(source); err != nil {
		must(os.MkdirAll(filepath.Dir(source), 0o750))
		partial, err := os.MkdirTemp(filepath.Dir(source), "partial-")
		must(err)
		defer func() { _ = os.RemoveAll(partial) }() // It is gone if all went well.
		must(run("", "sh", "-c", `git -C "$(git rev-parse --show-toplevel)" archive "$0" | tar -x -C "$1"`, released, partial))
		_ = os.Rename(partial, source) // Another run may have been quicker.
	}
	must(run(source, "go", "build", "-buildvcs=false", "-o", built+"/", "./cmd/rootmeta", "./examples/counters"))
	return filepath.Join(built, "rootmeta"), filepath.Join(built, "counters")
}
