// Package policy decides where regions go, and when they split and merge. Each decision is a
// function of what servers report, with no I/O and no clock.
package policy

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// A ServerLoad is what one server of a group has.
type ServerLoad struct {
	Name      string
	StartCode uint64
	// Regions counts them by table, and Total is the sum.
	Regions map[string]int
	Total   int
	// Rate is in requests a second, and Loads has the regions that take most of them.
	Rate  float64
	Loads []*wire.Load
	// FailedOpen is when a region last failed to open there.
	FailedOpen time.Time
}

// Thresholds are the fields of the same names in the master's Config.
type Thresholds struct {
	SplitBytes, MetaSplitRows uint64
	SplitRate                 float64
	MergeAfter, BalanceEvery  time.Duration
}

// QuietRate is the requests a second below which a region counts as idle.
func (t Thresholds) QuietRate() float64 { return t.SplitRate / 50 }

// MinLoadGap is the difference in requests a second between servers that is worth a move.
func (t Thresholds) MinLoadGap() float64 { return t.SplitRate / 10 }
