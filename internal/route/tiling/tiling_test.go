package tiling

import (
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func keys(text string) region.Range {
	start, end, _ := strings.Cut(text, "-")
	return region.Range{Start: start, End: end}
}

func routes(text string, id uint64) (list []region.Route) {
	for word := range strings.FieldsSeq(text) {
		list = append(list, region.Route{Region: region.Region{Range: keys(word), ID: id}})
	}
	return list
}

func TestGapsAndCover(t *testing.T) {
	for _, c := range []struct{ routes, keys, gaps string }{
		{"", "-", "-"},
		{"", "c-f", "c-f"},
		{"-", "-", ""},
		{"-c c-f f-", "-", ""},
		{"b-d d-g", "c-f", ""},
		{"c-f", "-", "-c f-"},
		{"-c f-", "-", "c-f"},
		{"-c f-", "d-k", "d-f"},
		{"c-f", "c-", "f-"},
		{"c-f", "k-m", "k-m"},
	} {
		var want []region.Range
		for gap := range strings.FieldsSeq(c.gaps) {
			want = append(want, keys(gap))
		}
		if got := Gaps(routes(c.routes, 1), keys(c.keys)); !slices.Equal(got, want) {
			t.Errorf("%q leave the gaps %v in %s, want %v", c.routes, got, c.keys, want)
		}
		if got := Covers(routes(c.routes, 1), keys(c.keys)); got != (want == nil) {
			t.Errorf("%q cover %s: got %v", c.routes, c.keys, got)
		}
	}
}

func TestRoutesThatOverlapCoverNothing(t *testing.T) {
	for _, text := range []string{"-f c-", "- m-", "- -"} {
		if Covers(routes(text, 1), region.Range{}) {
			t.Errorf("%q cover the table", text)
		}
	}
}

func TestAddKeepsWhatIsThereAndThenPrefersTheNewest(t *testing.T) {
	got := Add(routes("f-k", 1), slices.Concat(routes("-f k-", 2), routes("-c e-g", 3))...)
	if want := slices.Concat(routes("-c", 3), routes("f-k", 1), routes("k-", 2)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
