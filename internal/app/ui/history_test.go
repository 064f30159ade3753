package ui

import (
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/client"
)

func TestACommonAncestorIsToldOnce(t *testing.T) {
	split := client.HistoryEntry{Event: "split", Parents: []string{"first"}}
	births := map[string]client.HistoryEntry{
		"first": {Event: "create"}, "left": split, "right": split, "merged": {Event: "merge", Parents: []string{"left", "right"}},
	}
	want := ancestor{"merged", "merge", []ancestor{
		{"left", "split", []ancestor{{Region: "first", Origin: "create"}}},
		{"right", "split", []ancestor{{Region: "first"}}},
	}}
	if diff := cmp.Diff(want, ancestryOf("merged", births, new(maxAncestors))); diff != "" {
		t.Error(diff)
	}
}

func TestALongAncestryIsCutShort(t *testing.T) {
	births := map[string]client.HistoryEntry{}
	for i := range 1000 {
		births[strconv.Itoa(i)] = client.HistoryEntry{Event: "split", Parents: []string{strconv.Itoa(i + 1)}}
	}
	depth := 0
	for a := ancestryOf("0", births, new(maxAncestors)); a.Parents != nil; a = a.Parents[0] {
		depth++
	}
	if depth != maxAncestors {
		t.Errorf("it goes back %d generations, want %d", depth, maxAncestors)
	}
}
