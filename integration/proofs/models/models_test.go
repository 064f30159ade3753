package models

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
)

// check searches every state of a model, and reports whether an assertion fails in one.
func check(t *testing.T, model string, defines ...string) (violated bool) {
	t.Helper()
	spin, dir := fixture.Program(t, "spin"), t.TempDir()
	model, err := filepath.Abs(model)
	if err == nil {
		_, err = os.Stat(model) // This is how the cache of test results learns of the file.
	}
	if err != nil {
		t.Fatal(err)
	}
	var out []byte
	for _, args := range [][]string{slices.Concat([]string{spin}, defines, []string{"-a", model}), {"cc", "-DSAFETY", "-w", "-o", "pan", "pan.c"}, {"./pan", "-m1000000", "-E"}} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = dir
		if out, err = cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, out)
		}
	}
	violated = bytes.Contains(out, []byte("assertion violated"))
	if !violated && (!bytes.Contains(out, []byte("errors: 0")) || bytes.Contains(out, []byte("not completed")) || bytes.Contains(out, []byte("too small"))) {
		t.Fatalf("the search was not whole:\n%s", out)
	}
	t.Logf("%v: %s", defines, regexp.MustCompile(`\d+ states, stored`).Find(out))
	return violated
}

func TestTheLeaseKeepsOneOwnerAndNeedsEachGuard(t *testing.T) {
	if check(t, "lease.pml") {
		t.Error("a stale read is answered")
	}
	for _, without := range []string{"NO_MARGIN", "FROM_REPLY", "EARLIER_LOOK", "WAIT_FIRST", "UNSEEN"} {
		if !check(t, "lease.pml", "-D"+without) {
			t.Errorf("the model holds with %s, so it does not show that guard", without)
		}
	}
}

func TestAMessageTakesEffectOnceAndNeedsEachGuard(t *testing.T) {
	if check(t, "delivery.pml") {
		t.Error("a message is lost, or takes effect twice or out of order")
	}
	for _, without := range []string{
		"NO_MARK", "READ_FIRST", "NO_CONFIRMATION", "CONFIRM_FIRST", "NO_SLOT", "ANY_PROCESS", "NO_BEGIN", "BEGIN_AT_OPEN",
		"FORGET_EARLY", "FORGET_ANY",
	} {
		t.Run(without, func(t *testing.T) {
			t.Parallel()
			if !check(t, "delivery.pml", "-D"+without) {
				t.Error("the model holds, so it does not show that guard")
			}
		})
	}
}
