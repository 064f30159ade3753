package servers

import (
	"context"

	"github.com/rootmeta/rootmeta/region"
)

// KeepsRows reports whether a group's servers are the row store's, and so whether its tables have files.
func (ro *Roster) KeepsRows(group string) bool { return group == "" || ro.kinds.Is(group, true) }

// HasTables reports whether any table is in a group.
type HasTables func(ctx context.Context, group string) (bool, error)

// claimGroup refuses a server of another kind than its group, unless nothing is left in that. It needs joining.
func (ro *Roster) claimGroup(ctx context.Context, group string, rowStore bool, hasTables HasTables) (err error) {
	if ro.kinds.Is(group, rowStore) {
		return nil
	}
	taken := len(ro.List(func(s Snapshot) bool { return s.Group == group && s.RowStore != rowStore })) > 0
	if !taken && ro.kinds.Is(group, !rowStore) {
		if taken, err = hasTables(ctx, group); err != nil {
			return region.Errorf(region.ErrUnavailable, "looking for tables of group %s: %v", group, err)
		}
	}
	switch {
	case taken && rowStore:
		return region.Errorf(region.ErrInvalid, "group %s has servers or tables of programs that keep their own state, so a row-store server cannot join it: choose another group", group)
	case taken:
		return region.Errorf(region.ErrInvalid, "group %s has servers or tables of the row store, so a program that keeps its own state cannot join it: choose another group", group)
	}
	return ro.kinds.Set(ctx, group, rowStore)
}
