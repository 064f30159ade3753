package demo

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestDemoTellsTheWholeStoryAndLeavesNothing(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	var out strings.Builder
	if err := Run(t.Context(), &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	story := regexp.MustCompile(`(?s)hop 1: coordinator.*hop 2: -ROOT-.*hop 3: \.META\..*\(3 calls.*\(0 calls.*` +
		`\[H, M\).*\[cities,M,0, \).*\[, M\).*Kill.*no error.*[1-9]\d* rows were acknowledged.*counts 100.*counts 200`)
	if !story.MatchString(out.String()) {
		t.Errorf("the demo said:\n%s", &out)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v", left)
	}
}
