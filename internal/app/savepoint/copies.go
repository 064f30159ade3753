package savepoint

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

// bindCopies sees that the copy of a view never leads to live rows, where a delete would not stay in the copy.
// It rests on the copy of its base, if one is made with it. Otherwise it becomes a table of the rows that it showed.
func (p *Plan) bindCopies() error {
	copied := map[string]bool{} // by the uid of the original
	for _, t := range p.Tables {
		copied[t.From.UID] = copied[t.From.UID] || t.UID != t.From.UID
	}
	for _, v := range p.Views {
		copied[v.From.UID] = copied[v.From.UID] || v.isCopy()
	}
	var views []ViewPlan
	for _, v := range p.Views {
		if !v.isCopy() || copied[v.From.BaseUID] {
			views = append(views, v)
			continue
		}
		base, keys, err := p.savepoint.beneath(v.From)
		if err != nil {
			return err
		}
		if hole := p.savepoint.holeIn(base, keys); hole != "" {
			p.leaveOut("a part of %s, which was not saved: %s", v.From.Name, hole)
		}
		p.Tables = append(p.Tables, TablePlan{From: base, Name: v.To.Name, UID: catalog.NewUID(objectrow.Holds(base.UID)), View: &v.From, keys: keys})
	}
	p.Views = views
	copies := p.copies()
	for i := range p.Views {
		v := &p.Views[i]
		if base := copies[v.From.BaseUID]; v.isCopy() {
			v.To.Base, v.To.BaseUID = base.name, base.uid
		}
		if v.To.Name == v.To.Base {
			return invalid("view %s would be its own base: that is a cycle", catalog.Qualified(v.To.Name))
		}
	}
	return nil
}

func (v ViewPlan) isCopy() bool { return v.To.UID != v.From.UID }

// copies returns the copies that the plan makes, by the uid of the original.
func (p *Plan) copies() map[string]identity {
	copies := map[string]identity{}
	for _, t := range p.Tables {
		if _, uid := t.Original(); uid != t.UID {
			copies[uid] = identity{t.Name, t.UID}
		}
	}
	for _, v := range p.Views {
		if v.isCopy() {
			copies[v.From.UID] = identity{v.To.Name, v.To.UID}
		}
	}
	return copies
}

// Original returns the saved table or view that the table is made from.
func (t TablePlan) Original() (name, uid string) {
	if t.View != nil {
		return t.View.Name, t.View.UID
	}
	return t.From.Name, t.From.UID
}

// beneath returns the saved table at the end of a view's chain, and those of its keys that the view shows.
func (m *Metadata) beneath(view View) (*Table, region.Range, error) {
	var keys region.Range
	v := view
	for range m.Views { // No chain is longer, unless it is a cycle.
		keys = keys.Intersect(region.Range{Start: string(v.From), End: string(v.To)})
		if i := slices.IndexFunc(m.Tables, func(t Table) bool { return t.UID == v.BaseUID }); i >= 0 {
			return &m.Tables[i], keys, nil
		}
		if i := slices.IndexFunc(m.Views, func(base View) bool { return base.UID == v.BaseUID }); i >= 0 {
			v = m.Views[i]
		}
	}
	return nil, keys, region.Errorf(region.ErrNoTable, "cannot copy view %s: the savepoint does not have %s, which it rests on", view.Name, v.Base)
}
