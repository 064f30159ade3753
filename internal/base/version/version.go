// Package version says which build of rootmeta this is.
package version

import "runtime/debug"

const module = "github.com/rootmeta/rootmeta"

// stamped is set by the linker: -ldflags "-X github.com/rootmeta/rootmeta/internal/base/version.stamped=v1.2.3".
var stamped string

// String returns the stamped version, or else the one that Go recorded for the module, also when
// rootmeta is a dependency of another program. It is "devel" if there is neither.
func String() string {
	info, _ := debug.ReadBuildInfo()
	return choose(stamped, info)
}

func choose(stamp string, info *debug.BuildInfo) string {
	if stamp != "" {
		return stamp
	}
	if info != nil {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Version != "" && m.Version != "(devel)" {
				return m.Version
			}
		}
	}
	return "devel"
}
