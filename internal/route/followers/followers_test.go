package followers

import (
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestLoneOwnerHasNoFollower(t *testing.T) {
	for _, servers := range [][]string{nil, {"a:1"}} {
		if got := Of(region.Route{Server: "a:1"}, servers); got != "" {
			t.Errorf("among %q: got %q", servers, got)
		}
	}
}

func TestFollowersAreSpreadAndStayWhenAnotherServerLeaves(t *testing.T) {
	servers, followed := []string{"a:1", "b:1", "c:1", "d:1"}, map[string]int{}
	for id := range uint64(300) {
		r := region.Route{Region: region.Region{Table: region.MetaTable, ID: id}, Server: "a:1"}
		follower := Of(r, servers)
		followed[follower]++
		if without := Of(r, []string{"c:1", "b:1"}); follower != "d:1" && without != follower {
			t.Fatalf("region %d went from %s to %s", id, follower, without)
		}
	}
	if counts := []int{followed["b:1"], followed["c:1"], followed["d:1"]}; followed["a:1"] > 0 || slices.Min(counts) < 70 {
		t.Errorf("regions followed: %v", followed)
	}
}
