package access

import (
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestPagesShowEachVisibleRowOnceAndNameNoOther(t *testing.T) {
	const visible, pageRows = "ajkly", 4
	for _, reverse := range []bool{false, true} {
		keys, want := strings.Split("abcdefghijklmnopqrstuvwxyz", ""), strings.Split(visible, "")
		if reverse {
			slices.Reverse(keys)
			slices.Reverse(want)
		}
		read := func(rest region.Range, _ bool) (rows []string, resume string, _ error) {
			rows = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return !rest.Contains(key) })
			if len(rows) > pageRows {
				if resume = rows[pageRows]; reverse {
					resume = rows[pageRows-1]
				}
				rows = rows[:pageRows]
			}
			return slices.DeleteFunc(rows, func(key string) bool { return !strings.Contains(visible, key) }), resume, nil
		}
		p := pager[string]{reverse: reverse, limit: 2, keyOf: func(key string) string { return key }, read: read}
		var got []string
		for {
			rows, resume, err := p.page()
			if got = append(got, rows...); err != nil || len(rows) > 2 || len(resume) > 0 && !strings.Contains(visible, string(resume[:1])) {
				t.Fatalf("a page has %v, resumes at %q, and fails with %v", rows, resume, err)
			}
			if len(resume) == 0 {
				break
			}
			if reverse {
				p.span.End = string(resume)
			} else {
				p.span.Start = string(resume)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
