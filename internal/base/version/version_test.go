package version

import (
	"runtime/debug"
	"testing"
)

func TestAStampOutranksWhatGoRecorded(t *testing.T) {
	installed := &debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.0.0"}}
	imported := &debug.BuildInfo{Main: debug.Module{Path: "example.com/app", Version: "v9.0.0"}, Deps: []*debug.Module{{Path: module, Version: "v1.1.0"}}}
	unversioned := &debug.BuildInfo{Main: debug.Module{Path: module, Version: "(devel)"}}
	for _, c := range []struct {
		stamp string
		info  *debug.BuildInfo
		want  string
	}{{"v2.0.0", installed, "v2.0.0"}, {"", installed, "v1.0.0"}, {"", imported, "v1.1.0"}, {"", unversioned, "devel"}, {"", nil, "devel"}} {
		if got := choose(c.stamp, c.info); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}
