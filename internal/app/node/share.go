package node

import (
	"cmp"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk/disk"
)

// A Share is what one region server of a process may use. Zero values are defaults.
type Share struct {
	Cache disk.Config
	// MemtableBytes is the budget for writes that await a checkpoint.
	MemtableBytes int64
}

// share divides the process's limits among its region servers. Writes may take four times their budget
// before they wait, which is a quarter of the memory.
func (c Config) share(servers int, cacheDir string) Share {
	memory := c.MemoryBytes / int64(servers)
	return Share{MemtableBytes: memory / 16, Cache: disk.Config{
		Dir: cacheDir, Bytes: (int64(c.CacheBytes) + int64(servers) - 1) / int64(servers), MemoryBytes: memory / 16, Files: max(1, admit.Descriptors()/4/servers),
	}}
}

// limits returns those of each port. A request takes several times its bytes on its way to the journal.
func (n *Node) limits() admit.Limits {
	limits := n.config.Limits
	if memory := n.config.MemoryBytes / int64(n.servers); memory > 0 {
		limits.RequestBytes = cmp.Or(limits.RequestBytes, min(max(memory/32, 1<<20), admit.DefaultRequestBytes))
	}
	limits.Memory = n.memory
	return limits
}
