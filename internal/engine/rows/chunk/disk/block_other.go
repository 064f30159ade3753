//go:build !linux

package disk

import "syscall"

// countedBytes is the unit of a file system's counts.
func countedBytes(stat *syscall.Statfs_t) uint64 { return uint64(stat.Bsize) }
