//go:build !linux && !darwin

package method

import "time"

// threadTime is for systems that run only callers and tests, which have no use for it.
func threadTime() time.Duration { return 0 }
