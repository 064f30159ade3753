package access

import "github.com/rootmeta/rootmeta/region"

// A pager makes one page out of those of a region's rows that a user may see. The place to resume
// at is made from a row's key, so it passes over pages that show nothing, and names a visible row.
type pager[Row any] struct {
	span    region.Range
	reverse bool
	limit   uint32
	keyOf   func(Row) string
	// read returns the visible rows of a page. The first is the one that was asked for.
	read func(rest region.Range, again bool) (rows []Row, resume string, err error)
}

func (p pager[Row]) page() (rows []Row, resume []byte, err error) {
	rows, after, err := p.read(p.span, false)
	for rest := p.span; err == nil && len(rows) == 0 && after != ""; {
		if p.reverse {
			rest.End = after
		} else {
			rest.Start = after
		}
		rows, after, err = p.read(rest, true)
	}
	cut := p.limit > 0 && len(rows) > int(p.limit)
	if cut {
		rows = rows[:p.limit]
	}
	if err != nil || after == "" && !cut {
		return rows, nil, err
	}
	if resume = []byte(p.keyOf(rows[len(rows)-1])); !p.reverse {
		resume = append(resume, 0)
	}
	return rows, resume, nil
}
