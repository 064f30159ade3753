package rows

import (
	"sort"
	"strings"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

// Measure returns the exact size, and the key that divides the bytes most evenly.
func (s *State) Measure() (member.Size, error) {
	v := s.View()
	if v == nil {
		return member.Size{}, ErrClosing(s.region)
	}
	defer v.Release()
	return v.Measure(s.region)
}

// Measure is [State.Measure] for one view of a region.
func (v *View) Measure(r region.Region) (member.Size, error) {
	size := member.Size{Bytes: uint64(v.size.Bytes), Rows: uint64(v.size.Rows)}
	if known := v.middle.Load(); known != nil {
		size.SplitKey = *known
		return size, nil
	}
	from, below, err := v.nearMiddle()
	if err != nil {
		return size, err
	}
	var middle string
	err = v.scan(region.Range{Start: from}, false, func(key, stored string) bool {
		bytes := storedBytes(key, stored)
		if below > 0 { // Otherwise the lower half would be empty.
			if middle = key; 2*below+bytes >= v.size.Bytes {
				return false
			}
		}
		below += bytes
		return true
	})
	if err == nil && middle != "" && objectrow.Holds(r.UID) {
		middle, err = v.besideObject(middle)
	}
	if err == nil {
		size.SplitKey = strings.Clone(middle)
		v.middle.Store(&size.SplitKey)
	}
	return size, err
}

// nearMiddle returns the last start of a page, in any layer, that has less than half of the region
// below it, and how many bytes that is. It bisects by the runs of each layer, and then by pages.
func (v *View) nearMiddle() (from string, below int64, err error) {
	var keys region.Range // where the middle is known to be
	pastMiddle := func(key string) bool {
		if err != nil || key <= keys.Start || !keys.Contains(key) {
			return key > keys.Start
		}
		var between chunk.Tally
		between, err = v.stack().tally(region.Range{Start: keys.Start, End: key})
		if 2*(below+between.Bytes) >= v.size.Bytes {
			keys.End = key
			return true
		}
		keys.Start, below = key, below+between.Bytes
		return false
	}
	for _, l := range v.layout.layers {
		if i := sort.Search(len(l), func(i int) bool { return pastMiddle(l[i].file.Range.Start) }); i > 0 {
			spans := l[i-1].Spans
			sort.Search(len(spans), func(n int) bool { return pastMiddle(spans[n].Start) })
		}
	}
	return keys.Start, below, err
}
