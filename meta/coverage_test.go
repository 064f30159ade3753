package meta_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func TestCoverageFindsHolesAndOverlaps(t *testing.T) {
	for regions, want := range map[string]string{
		"-":            "",
		"-c c-m m-":    "",
		"":             "hole - ",
		"c-m":          "hole -c hole m- ",
		"-c m-":        "hole c-m ",
		"-m c-":        "overlap c-m ",
		"-m c-d m-":    "overlap c-d ",
		"- c-d":        "overlap c-d ",
		"-c -c c- x-z": "overlap -c overlap x-z ",
	} {
		var coverage meta.Coverage
		var got string
		note := func(flaw meta.Flaw, found bool) {
			if found {
				got += fmt.Sprintf("%s %s-%s ", map[bool]string{false: "hole", true: "overlap"}[flaw.Overlap], flaw.Start, flaw.End)
			}
		}
		for keys := range strings.FieldsSeq(regions) {
			start, end, _ := strings.Cut(keys, "-")
			note(coverage.Add(region.Range{Start: start, End: end}))
		}
		if note(coverage.End()); got != want {
			t.Errorf("%q: found %q, want %q", regions, got, want)
		}
	}
}
