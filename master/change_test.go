package master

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

// transcript runs a change to its end, and tells what it did. Regions are placed where they wish,
// at epochs from 10, and those of failing do not open. It also returns each state that was journalled.
func transcript(c change, failing ...int) (lines []string, journalled []change) {
	for todo := c.next(); todo != nil; todo = c.next() {
		if c.phase.journalled() {
			lines, journalled = append(lines, "journal"), append(journalled, c)
		}
		switch a := todo.(type) {
		case closeRegions:
			lines, c = append(lines, "close "+show(a.routes...)+" "+a.reason.String()), c.after(closed{})
		case placeRegions:
			routes := slices.Clone(a.wishes)
			for i := range routes {
				routes[i].Epoch = uint64(10 + i)
			}
			c = c.after(placed{routes})
		case openRegions:
			failures := map[int]string{}
			for _, i := range failing {
				failures[i] = "it failed"
			}
			lines, c = append(lines, "open "+show(a.routes...)), c.after(opened{failures, 20})
		case editRows:
			for _, e := range a.edits {
				lines = append(lines, map[bool]string{false: "put ", true: "delete "}[e.delete]+show(e.route))
			}
			c = c.after(edited{})
		}
	}
	return lines, journalled
}

func TestChangesTakeTheSameStepsAtBothLevelsAndResumeFromAnyJournalEntry(t *testing.T) {
	for _, table := range []string{"t", region.MetaTable} {
		type routes = []region.Route
		whole, left, right := route(table, "", "", 1, "A", 1), route(table, "", "m", 2, "A", 2), route(table, "m", "", 2, "B", 3)
		wished := func(r region.Route, server string) region.Route { return wish(r.Region, "", server) }
		split := change{kind: kindSplit, phase: closing, from: routes{whole}, to: routes{wished(left, "A"), wished(right, "A")}, predecessors: routes{whole}}
		for name, c := range map[string]struct {
			change  change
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
			"merge": {change{kind: kindMerge, phase: closing, from: routes{left, right}, to: routes{wished(whole, "A")}}, nil, `
				journal
				close [,m)@A#2 [m,)@B#3 REASON_RETIRING
				journal
				open [,)@A#10
				put [,)@A#10
				delete [,m)@A#2
				delete [m,)@B#3`},
			"move": {change{kind: kindMove, phase: closing, from: routes{whole}, to: routes{wished(whole, "B")}}, nil, `
				journal
				close [,)@A#1 REASON_MOVING
				journal
				open [,)@B#10
				put [,)@B#10`},
			"create": {change{kind: kindCreate, phase: placing, to: routes{wished(left, "A"), wished(right, "B")}}, nil, `
				journal
				open [,m)@A#10 [m,)@B#11
				put [,m)@A#10
				put [m,)@B#11`},
			"drop": {change{kind: kindDrop, phase: closing, from: routes{left, right}}, nil, `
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
				recovered, err := decodeChange(encodeChange(state))
				if rest, _ := transcript(recovered, c.failing...); err != nil || len(rest) < 2 || !slices.Equal(rest, want[len(want)-len(rest):]) {
					t.Errorf("%s of %s, resumed when %s: got %q, %v", name, table, state.phase, rest, err)
				}
			}
		}
	}
}
