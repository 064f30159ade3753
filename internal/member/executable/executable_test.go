package executable

import (
	"runtime/debug"
	"testing"
)

func TestAProgramIsNamedByItsVersionItsRevisionOrItsDigest(t *testing.T) {
	const revision = "0123456789abcdef0123456789abcdef01234567"
	built := func(version, revision, modified string) *debug.BuildInfo {
		settings := []debug.BuildSetting{{Key: "vcs.revision", Value: revision}, {Key: "vcs.modified", Value: modified}}
		return &debug.BuildInfo{Main: debug.Module{Version: version}, Settings: settings}
	}
	for _, test := range []struct {
		info *debug.BuildInfo
		want string
	}{
		{built("v1.2.3", "", ""), "v1.2.3"},
		{built("v1.2.3", revision, "false"), "v1.2.3"},
		{built("v1.2.3+dirty", revision, "true"), "v1.2.3+d1"},
		{built("(devel)", revision, "false"), "0123456789ab"},
		{built("", "42", "true"), "42+d1"},
		{built("(devel)", "", ""), "d1"},
		{nil, "d1"},
	} {
		if got := nameProgram(test.info, func() string { return "d1" }); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
