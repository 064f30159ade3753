package ui

import (
	"maps"
	"testing"

	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestServersAreComparedWithThoseThatShareTheirLoad(t *testing.T) {
	up := func(name string, load float64) *wire.ServerInfo {
		return &wire.ServerInfo{Server: name, State: "up", Weight: 1, Load: load}
	}
	for _, test := range []struct {
		name  string
		third *wire.ServerInfo
		pin   *wire.Pin
		want  map[string]float64
	}{
		{"by weight", &wire.ServerInfo{Server: "c", State: "up", Weight: 2, Load: 400}, nil, map[string]float64{"a": 0.5, "b": 1.5, "c": 1}},
		{"drained", &wire.ServerInfo{Server: "c", State: "draining", Weight: 1}, nil, nil},
		{"dead", &wire.ServerInfo{Server: "c", State: "dead"}, nil, nil},
		{"of another group", &wire.ServerInfo{Server: "c", State: "up", Weight: 1, Load: 900, Group: "g"}, nil, nil},
		{"reserved by name", up("c", 900), &wire.Pin{Server: "c", Alone: true}, nil},
		{"reserved by zone", &wire.ServerInfo{Server: "c", State: "up", Weight: 1, Zone: "east"}, &wire.Pin{Zone: "east", Alone: true}, nil},
		{"pinned to, but shared", up("c", 200), &wire.Pin{Server: "c"}, map[string]float64{"a": 0.5, "b": 1.5, "c": 1}},
	} {
		if test.want == nil {
			test.want = map[string]float64{"a": 0.5, "b": 1.5}
		}
		if got := ofMean([]*wire.ServerInfo{up("a", 100), up("b", 300), test.third}, []*wire.Pin{test.pin}); !maps.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, got, test.want)
		}
	}
	index := up("a", 300)
	index.SystemLoad = 295
	if got := ofMean([]*wire.ServerInfo{index, up("b", 4)}, nil); len(got) > 0 {
		t.Errorf("with only the index at work, got %v", got)
	}
}
