package change

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/region"
)

func route(table, start, end string, id uint64, server string, epoch uint64) region.Route {
	return region.Route{Region: region.Region{Table: table, Range: region.Range{Start: start, End: end}, ID: id}, Server: server, Epoch: epoch}
}

func show(routes ...region.Route) string {
	var parts []string
	for _, r := range routes {
		parts = append(parts, fmt.Sprintf("[%s,%s)@%s#%d", r.Start, r.End, r.Server, r.Epoch))
	}
	return strings.Join(parts, " ")
}

// transcript runs a change to its end, and tells what it did. Regions are placed where they prefer,
// at epochs from 10, and those of failing do not open. It also returns each state that was journalled.
func transcript(c Change, failing ...int) (lines []string, journalled []Change) {
	for todo := c.Next(); todo != nil; todo = c.Next() {
		if c.Phase.Journalled() {
			lines, journalled = append(lines, "journal"), append(journalled, c)
		}
		switch a := todo.(type) {
		case Close:
			lines, c = append(lines, "close "+show(a.Routes...)+" "+a.Reason.String()), c.Closed()
		case Place:
			routes := slices.Clone(a.Placements)
			for i := range routes {
				routes[i].Epoch = uint64(10 + i)
			}
			c = c.Placed(routes)
		case Open:
			failures := map[int]string{}
			for _, i := range failing {
				failures[i] = "it failed"
			}
			lines, c = append(lines, "open "+show(a.Routes...)), c.Opened(failures, 20)
		case Publish:
			for _, e := range a.Edits {
				lines = append(lines, map[bool]string{false: "put ", true: "delete "}[e.Delete]+show(e.Route))
			}
			c = c.Published()
		}
	}
	return lines, journalled
}

func TestChangesTakeTheSameStepsAtBothLevelsAndResumeFromAnyJournalEntry(t *testing.T) {
	for _, table := range []string{"t", region.MetaTable} {
		type routes = []region.Route
		whole, left, right := route(table, "", "", 1, "A", 1), route(table, "", "m", 2, "A", 2), route(table, "m", "", 2, "B", 3)
		on := func(r region.Route, server string) region.Route { return Placement(r.Region, "", server) }
		split := Change{Kind: Split, Phase: Closing, From: routes{whole}, To: routes{on(left, "A"), on(right, "A")}, Predecessors: routes{whole}}
		for name, c := range map[string]struct {
			change  Change
			failing []int
			want    string
		}{
			"split": {split, nil, `
				journal
				close [,)@A#1 REASON_RETIRING
				journal
				open [,m)@A#10 [m,)@A#11
				put [m,)@A#11
				put [,m)@A#10
				delete [,)@A#1`},
			"split whose right daughter does not open": {split, []int{1}, `
				journal
				close [,)@A#1 REASON_RETIRING
				journal
				open [,m)@A#10 [m,)@A#11
				journal
				close [m,)@A#11 REASON_MOVING
				put [m,)@#20
				put [,m)@A#10
				delete [,)@A#1`},
			"merge": {Change{Kind: Merge, Phase: Closing, From: routes{left, right}, To: routes{on(whole, "A")}}, nil, `
				journal
				close [,m)@A#2 [m,)@B#3 REASON_RETIRING
				journal
				open [,)@A#10
				put [,)@A#10
				delete [,m)@A#2
				delete [m,)@B#3`},
			"move": {Change{Kind: Move, Phase: Closing, From: routes{whole}, To: routes{on(whole, "B")}}, nil, `
				journal
				close [,)@A#1 REASON_MOVING
				journal
				open [,)@B#10
				put [,)@B#10`},
			"create": {Change{Kind: Create, Phase: Placing, To: routes{on(left, "A"), on(right, "B")}}, nil, `
				journal
				open [,m)@A#10 [m,)@B#11
				put [,m)@A#10
				put [m,)@B#11`},
			"drop": {Change{Kind: Drop, Phase: Closing, From: routes{left, right}}, nil, `
				journal
				close [,m)@A#2 [m,)@B#3 REASON_DROPPED
				delete [,m)@A#2
				delete [m,)@B#3`},
		} {
			want := strings.Split(c.want, "\n\t\t\t\t")[1:]
			got, journalled := transcript(c.change, c.failing...)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s of %s (-want +got):\n%s", name, table, diff)
			}
			for _, state := range journalled {
				recovered, err := Decode(state.Encode())
				if rest, _ := transcript(recovered, c.failing...); err != nil || len(rest) < 2 || !slices.Equal(rest, want[len(want)-len(rest):]) {
					t.Errorf("%s of %s, resumed when %s: got %q, %v", name, table, state.Phase, rest, err)
				}
			}
		}
	}
}
