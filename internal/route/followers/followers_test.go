package followers

import (
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestLoneOwnerHasNoFollower(t *testing.T) {
	for _, servers := range [][]string{nil, {"a:1"}} {
		if got := Of(region.Route{Server: "a:1"}, servers, nil); got != "" {
			t.Errorf("among %q: got %q", servers, got)
		}
	}
}

func TestFollowersAreSpreadAndStayWhenAnotherServerLeaves(t *testing.T) {
	servers, followed := []string{"a:1", "b:1", "c:1", "d:1"}, map[string]int{}
	for id := range uint64(300) {
		r := region.Route{Region: region.Region{Table: region.MetaTable, ID: id}, Server: "a:1"}
		follower := Of(r, servers, nil)
		followed[follower]++
		if without := Of(r, []string{"c:1", "b:1"}, nil); follower != "d:1" && without != follower {
			t.Fatalf("region %d went from %s to %s", id, follower, without)
		}
	}
	if counts := []int{followed["b:1"], followed["c:1"], followed["d:1"]}; followed["a:1"] > 0 || slices.Min(counts) < 70 {
		t.Errorf("regions followed: %v", followed)
	}
}

func TestTheFollowerIsInAnotherZoneIfAnyServerIs(t *testing.T) {
	zones := map[string]string{"a:1": "east", "b:1": "east", "c:1": "west"}
	for id := range uint64(50) {
		r := region.Route{Region: region.Region{Table: region.MetaTable, ID: id}, Server: "a:1"}
		if far, near := Of(r, []string{"a:1", "b:1", "c:1"}, zones), Of(r, []string{"a:1", "b:1"}, zones); far != "c:1" || near != "b:1" {
			t.Fatalf("region %d is followed by %s, and without the west by %s", id, far, near)
		}
	}
}
