// Package executable says which build of the user's program is running.
package executable

import (
	"io"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// Build says which build of the running program this is: its module's version, or else its revision, or else its
// [Digest]. Builds with uncommitted changes can share a version, so theirs is followed by the digest.
func Build() string {
	info, _ := debug.ReadBuildInfo()
	return nameProgram(info, Digest)
}

func nameProgram(info *debug.BuildInfo, digest func() string) string {
	if info == nil {
		return digest()
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	name := strings.TrimSuffix(info.Main.Version, "+dirty")
	if name == "" || name == "(devel)" {
		const shortRevision = 12 // Go's own pseudo-versions have as much.
		revision := settings["vcs.revision"]
		name = revision[:min(len(revision), shortRevision)]
	}
	switch {
	case name == "":
		return digest()
	case settings["vcs.modified"] == "true":
		return name + "+" + digest()
	}
	return name
}

// Digest returns a hash of the running program's file.
func Digest() string { return digest() }

var digest = sync.OnceValue(func() string {
	hash := xxhash.New()
	name, _ := os.Executable() // A program that cannot be read has the digest of nothing.
	if program, err := os.Open(name); err == nil {
		_, _ = io.Copy(hash, program)
		_ = program.Close()
	}
	return strconv.FormatUint(hash.Sum64(), 16)
})
