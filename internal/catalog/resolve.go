package catalog

import (
	"fmt"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// MaxViewDepth bounds a chain of views on views.
const MaxViewDepth = 16

// A Getter reads one entry. Failing to read it is an error, never "not found".
type Getter func(name string) (e Entry, found bool, err error)

// Resolve describes a system table, a table or a view, leaving out the count of regions.
// A name that users should not find is [region.ErrNoTable].
func Resolve(name string, get Getter) (*wire.TableInfo, error) {
	for _, r := range root.Bootstrap() {
		if r.Table == name {
			return &wire.TableInfo{Name: name, Uid: r.UID, Families: families(name)}, nil
		}
	}
	if err := region.CheckTable(name); err != nil {
		return nil, err
	}
	e, found, err := get(Canonical(name))
	if err != nil {
		return nil, err
	}
	if !found || !e.Visible() {
		return nil, region.Errorf(region.ErrNoTable, "no table or view is named %s", name)
	}
	return Describe(e, get)
}

// Describe is [Resolve] for an entry that has been read.
func Describe(e Entry, get Getter) (*wire.TableInfo, error) {
	info := &wire.TableInfo{
		Name: e.Name, Uid: e.UID, Group: e.Group, Creating: e.State == Creating,
		DataVersion: e.DataVersion, MigratedAt: e.MigratedAt, MigratedHash: e.MigratedHash,
	}
	if !e.IsView() {
		return info, nil
	}
	chain, inactive, err := Chain(e, get)
	if err != nil {
		return nil, err
	}
	info.View = &wire.ViewInfo{Base: e.Base, BaseUid: e.BaseUID, Range: rpc.WireRange(e.Range), Inactive: inactive}
	if inactive == "" {
		var keys region.Range
		for _, link := range chain {
			keys = keys.Intersect(link.Range)
		}
		table := chain[len(chain)-1]
		info.Group, info.View.Table, info.View.TableUid, info.View.TableRange = table.Group, table.Name, table.UID, rpc.WireRange(keys)
	}
	return info, nil
}

// Chain returns e and the bases below it, down to a table. If a base is gone, it returns those
// above that one, and the reason.
func Chain(e Entry, get Getter) (chain []Entry, inactive string, err error) {
	for chain = []Entry{e}; e.IsView(); chain = append(chain, e) {
		if len(chain) > MaxViewDepth {
			return chain, fmt.Sprintf("%s rests on more than %d views", Qualified(chain[0].Name), MaxViewDepth), nil
		}
		base, found, err := get(e.Base)
		switch {
		case err != nil:
			return nil, "", err
		case !found || !base.Visible():
			return chain, fmt.Sprintf("%s, the base of %s, was dropped", Qualified(e.Base), Qualified(e.Name)), nil
		case base.UID != e.BaseUID:
			return chain, fmt.Sprintf("%s, the base of %s, was dropped and created again (uid %s, now %s)",
				Qualified(e.Base), Qualified(e.Name), e.BaseUID, base.UID), nil
		}
		e = base
	}
	return chain, "", nil
}

// families returns the column families of -ROOT- or .META., and nil for any other table.
func families(table string) []string {
	switch table {
	case region.RootTable:
		return []string{"info"}
	case region.MetaTable:
		return []string{"info", "historian"}
	default:
		return nil
	}
}
