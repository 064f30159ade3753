package disk

import (
	"cmp"
	"syscall"
)

// countedBytes is the unit of a file system's counts. Bsize is only the best size for a transfer, which on virtiofs is
// 256 times as much.
func countedBytes(stat *syscall.Statfs_t) uint64 { return uint64(cmp.Or(stat.Frsize, stat.Bsize)) }
