package meta

import "github.com/rootmeta/rootmeta/region"

// A Flaw is a stretch of a table that no region covers, or that more than one does.
type Flaw struct {
	region.Range
	Overlap bool // false for a hole
}

// Coverage checks, in constant memory, that regions cover a table exactly once.
// The zero value stands at the start of the table.
type Coverage struct {
	reached string
	atEnd   bool
}

// Add takes the next region, in order of start key, and returns the flaw just before or within it.
func (c *Coverage) Add(next region.Range) (flaw Flaw, found bool) {
	switch {
	case c.atEnd:
		return Flaw{Range: next, Overlap: true}, true
	case next.Start > c.reached:
		flaw, found = Flaw{Range: region.Range{Start: c.reached, End: next.Start}}, true
	case next.Start < c.reached:
		flaw, found = Flaw{Range: next.Intersect(region.Range{End: c.reached}), Overlap: true}, true
	}
	c.reached, c.atEnd = max(c.reached, next.End), next.End == ""
	return flaw, found
}

// End returns the hole after the last region, if there is one.
func (c *Coverage) End() (flaw Flaw, found bool) {
	return Flaw{Range: region.Range{Start: c.reached}}, !c.atEnd
}
