package repair

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/master/internal/reshape"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// routes reads routes of table t, written as START-END#ID or START-END#ID@SERVER.
func routes(text string) (list []region.Route) {
	for word := range strings.FieldsSeq(text) {
		r := region.Route{Region: region.Region{Table: "t"}}
		word, r.Server, _ = strings.Cut(word, "@")
		keys, id, _ := strings.Cut(word, "#")
		r.Start, r.End, _ = strings.Cut(keys, "-")
		r.ID, _ = strconv.ParseUint(id, 10, 64)
		list = append(list, r)
	}
	return list
}

func TestAnIndexIsRebuiltFromTheBestEvidence(t *testing.T) {
	for name, c := range map[string]struct {
		evidence
		within      region.Range
		rows, empty string
		successors  map[string]string
	}{
		"nothing was ever written": {rows: "-#9", empty: "-#9"},
		"servers, then the store, then empty regions": {
			evidence: evidence{served: routes("-c#1@A"), stored: routes("-c#1 f-k#1")},
			rows:     "-c#1@A c-f#9 f-k#1 k-#9", empty: "c-f#9 k-#9",
		},
		"a procedure outranks a server": {
			evidence: evidence{reserved: routes("-#1@A"), served: routes("-m#2@B m-#2@B")},
			rows:     "-#1@A",
		},
		"the newest shard wins": {
			evidence: evidence{stored: routes("-#1 -m#2 m-#2")},
			rows:     "-m#2 m-#2",
		},
		"a daughter that never opened inherits": {
			evidence: evidence{served: routes("-m#2@A"), stored: routes("-#1"), unopened: [][]region.Route{routes("-#1@A")}},
			rows:     "-m#2@A m-#9", successors: map[string]string{"m-#9": "-#1@A"},
		},
		"so does a merged region, whose predecessors stay closed": {
			evidence: evidence{stored: routes("-c#1 c-f#1 f-#1"), unopened: [][]region.Route{routes("-c#1@A c-f#1@B")}},
			rows:     "-f#9 f-#1", successors: map[string]string{"-f#9": "-c#1@A c-f#1@B"},
		},
		"a table that is being created gets the rest from its procedure": {
			evidence: evidence{served: routes("-c#1@A"), expected: region.Range{End: "f"}},
			rows:     "-c#1@A c-f#9", empty: "c-f#9",
		},
		"a table that is being dropped gets nothing new": {
			evidence: evidence{served: routes("k-#1@A"), expected: reshape.NoKeys},
			rows:     "k-#1@A",
		},
		"only the rows of the damaged region": {
			evidence: evidence{beside: routes("b-g#1@A p-s#1@A"), served: routes("f-h#5@B h-k#1@B")},
			within:   region.Range{Start: meta.Boundary("t", "f"), End: meta.Boundary("t", "m")},
			rows:     "g-h#9 h-k#1@B k-p#9", empty: "g-h#9 k-p#9",
		},
	} {
		want := layout{rows: routes(c.rows), empty: routes(c.empty), successors: map[region.Route][]region.Route{}}
		for successor, predecessors := range c.successors {
			want.successors[routes(successor)[0]] = routes(predecessors)
		}
		if diff := cmp.Diff(want, c.layOut(c.within, routes("-#9")[0]), cmp.AllowUnexported(layout{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
