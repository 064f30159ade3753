package cli

import (
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestRegionInfoIsText(t *testing.T) {
	route := region.Route{Region: region.Region{Table: "t", UID: "u1", Range: region.Range{Start: "a\x00", End: "b,c,\xff"}, ID: 5}, Group: "docs"}
	const want = `{TABLE => 't', STARTKEY => 'a\x00', ENDKEY => 'b,c,\xFF', ID => 5, UID => 'u1', GROUP => 'docs'}`
	if got := showRegionInfo(route); got != want {
		t.Errorf("got %s", got)
	}
}
