package policy

import (
	"fmt"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// SplitReason returns why and where a region should split, given for how long it has been hot.
func (t Thresholds) SplitReason(load *wire.Load, hotFor time.Duration) (reason, key string) {
	table, sizeKey := load.GetRoute().GetTable(), string(load.GetSizeSplitKey())
	switch {
	case table == region.RootTable:
	case sizeKey != "" && load.GetBytes() > t.SplitBytes:
		return fmt.Sprintf("it holds %d bytes", load.GetBytes()), sizeKey
	case sizeKey != "" && table == region.MetaTable && load.GetRows() > t.MetaSplitRows:
		return fmt.Sprintf("it holds %d rows", load.GetRows()), sizeKey
	case len(load.GetRateSplitKey()) > 0 && hotFor >= 2*t.BalanceEvery:
		return fmt.Sprintf("it takes %.0f requests a second", load.GetRate()), string(load.GetRateSplitKey())
	}
	return "", ""
}

// WorthMerging reports whether two neighbours are idle, and together so far below every limit
// that their successor would have to grow fourfold to split again.
func (t Thresholds) WorthMerging(left, right *wire.Load) bool {
	rows := left.GetRows() + right.GetRows()
	return left.GetError() == nil && right.GetError() == nil &&
		left.GetBytes()+right.GetBytes() <= t.SplitBytes/4 &&
		left.GetRate()+right.GetRate() < t.QuietRate() &&
		(left.GetRoute().GetTable() != region.MetaTable || rows <= t.MetaSplitRows/4)
}

// BoundaryAt returns the key at which a table may be cut, for one that was asked for.
func BoundaryAt(table, key string) (string, error) {
	switch {
	case table == region.RootTable:
		return "", region.Errorf(region.ErrInvalid, "%s is always one region: it is what keeps a lookup to three hops", table)
	case table != region.MetaTable || key == "":
		return key, nil
	}
	boundary, ok := meta.BoundaryOf(key)
	if !ok {
		return "", region.Errorf(region.ErrInvalid, "%s is not a key of %s", region.Escape(key), table)
	}
	return boundary, nil
}
