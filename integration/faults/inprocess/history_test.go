package inprocess

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

func TestTheHistoryOfALargeChangeHasEachRegionsOwnServer(t *testing.T) {
	a := newAccident(t)
	must(t, a.client.Admin().CreateTable(t.Context(), "wide", client.TableSpec{Regions: 900}))
	before := map[string]region.Route{}
	for i := 0; i < 256; i += 17 {
		key := fmt.Sprintf("%02x", i)
		route, err := a.client.Table("wide").Locate(t.Context(), key)
		must(t, err)
		before[key] = route
	}
	victim := before["00"].Server
	_, err := a.client.Admin().Drain(t.Context(), victim)
	must(t, err)
	for key, first := range before {
		now, err := a.cluster.Dial().Table("wide").Locate(t.Context(), key)
		must(t, err)
		want := []string{fmt.Sprint(first.Name(), " on ", first.Server, " at ", first.Epoch, " from ")}
		if first.Server == victim {
			want = append(want, fmt.Sprint(now.Name(), " on ", now.Server, " at ", now.Epoch, " from ", victim))
		}
		entries, err := a.client.Admin().KeyHistory(t.Context(), "wide", key)
		must(t, err)
		var got []string
		for _, e := range entries {
			got = append(got, fmt.Sprint(e.Route.Name(), " on ", e.Route.Server, " at ", e.Route.Epoch, " from ", e.Previous))
		}
		if !slices.Equal(got, want) {
			t.Errorf("key %s: got %q, want %q", key, got, want)
		}
	}
}
