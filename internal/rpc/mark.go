package rpc

import (
	"cmp"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// CompareMarks orders marks by term and then by sequence. A missing mark is the lowest.
func CompareMarks(a, b *wire.Mark) int {
	return cmp.Or(cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetSequence(), b.GetSequence()))
}
