package main

import (
	"flag"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
)

var seeds = flag.Int("seeds", 0, "how many seeds to replay; with 0 nothing is built")

func TestThePatchesFitThisVersionOfGo(t *testing.T) {
	if _, err := patched(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// traces runs some seeds in one process, and returns the digest of each.
func traces(t *testing.T, first, count int) map[string]string {
	found := map[string]string{}
	err := simulate(t.Context(), func(cmd *exec.Cmd) error {
		out, err := cmd.CombinedOutput()
		for _, match := range regexp.MustCompile(`(?m)^seed (\d+): trace (\w+)$`).FindAllStringSubmatch(string(out), -1) {
			found[match[1]] = match[2]
		}
		if err != nil {
			t.Logf("%s", out)
		}
		return err
	}, "-digest", "-seed", strconv.Itoa(first), "-seeds", strconv.Itoa(count))
	if err != nil || len(found) != count {
		t.Fatalf("%d of %d seeds have a trace: %v", len(found), count, err)
	}
	return found
}

func TestTwoRunsOfASeedGiveOneTrace(t *testing.T) {
	if *seeds == 0 {
		t.Skip("it compiles everything again; give -seeds")
	}
	all, distinct := traces(t, 1, *seeds), map[string]bool{}
	for _, trace := range all {
		distinct[trace] = true
	}
	if len(distinct) != *seeds {
		t.Errorf("%d seeds have %d traces", *seeds, len(distinct))
	}
	const batch = 10 // So some seeds are the first of their process, and the others have other seeds before them.
	for first := 2; first <= *seeds; first += batch {
		for seed, trace := range traces(t, first, min(batch, *seeds+1-first)) {
			if trace != all[seed] {
				t.Errorf("seed %s took another course", seed)
			}
		}
	}
}
