package planner

import (
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// Limits are the fields of the same names in the master's Config.
type Limits struct {
	SplitBytes, MetaSplitRows uint64
	SplitRate                 float64
	MergeAfter, BalanceEvery  time.Duration
}

// Floor is the load that is too little to move anything for.
func (l Limits) Floor() float64 { return l.SplitRate / 100 }

// QuietRate is the requests a second below which a region counts as idle.
func (l Limits) QuietRate() float64 { return l.SplitRate / 50 }

// Split returns the step for a region that is past a limit, given for how long it has been past that on its rate.
func (l Limits) Split(r Region, hotFor time.Duration) (step Step, due bool) {
	step = Step{Kind: Split, Table: r.Route.Table, Key: r.SizeSplitKey, Epoch: r.Route.Epoch, From: r.Route.Server}
	switch {
	case step.Table == region.RootTable:
	case r.SizeSplitKey != "" && r.Bytes > l.SplitBytes:
		step.Reason = fmt.Sprintf("it holds %d bytes", r.Bytes)
	case r.SizeSplitKey != "" && step.Table == region.MetaTable && r.Rows > l.MetaSplitRows:
		step.Reason = fmt.Sprintf("it holds %d rows", r.Rows)
	case r.RateSplitKey != "" && r.Rate > l.SplitRate && hotFor >= 2*l.BalanceEvery:
		step.Key, step.Reason = r.RateSplitKey, fmt.Sprintf("it takes %.0f requests a second", r.Rate)
	}
	return step, step.Reason != ""
}

// Merge returns the step for two neighbours that are idle, and together so far below every limit that their
// successor would have to grow fourfold to split again. It takes the right one's load to the left one's server.
func (l Limits) Merge(left, right Region) (step Step, due bool) {
	bytes, load := left.Bytes+right.Bytes, left.Load+right.Load
	due = bytes <= l.SplitBytes/4 && left.Rate+right.Rate < l.QuietRate() && load < l.Floor()/2 &&
		(left.Route.Table != region.MetaTable || left.Rows+right.Rows <= l.MetaSplitRows/4)
	return Step{
		Kind: Merge, Table: left.Route.Table, Key: right.Route.Start, From: right.Route.Server, To: left.Route.Server, Load: right.Load,
		Reason: fmt.Sprintf("both were small and idle: %d bytes, and a load of %.1f", bytes, load),
	}, due
}
