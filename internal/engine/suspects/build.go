package suspects

import (
	"io"
	"os"
	"strconv"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// Build returns a digest of the running program, since a user's own may have no version.
func Build() string { return build() }

var build = sync.OnceValue(func() string {
	digest := xxhash.New()
	name, _ := os.Executable() // A program that cannot be read has the digest of nothing.
	if program, err := os.Open(name); err == nil {
		_, _ = io.Copy(digest, program)
		_ = program.Close()
	}
	return strconv.FormatUint(digest.Sum64(), 16)
})
