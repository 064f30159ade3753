package repair

import (
	"fmt"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/wording"
	"github.com/rootmeta/rootmeta/region"
)

// The kinds of finding, which users see.
const (
	findingDamaged  = "damaged"
	findingKept     = "kept"
	findingLost     = "lost"
	findingHeld     = "held"
	findingEmpty    = "empty"
	findingEvidence = "evidence"

	maxFindings = 1000
)

// findings is what a repair has to say of one shard.
type findings struct {
	of   region.Region
	list []*wire.Fault
}

func (f *findings) add(kind, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	if len(f.list) == maxFindings {
		detail = fmt.Sprintf("and more: only %d findings are shown", maxFindings)
	}
	if len(f.list) <= maxFindings {
		f.list = append(f.list, &wire.Fault{Fault: kind, Table: f.of.Table, Region: f.of.Name(), Detail: wording.Printable(detail)})
	}
}

func countOf(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
