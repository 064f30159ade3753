package rowstore

import (
	"context"
	"strings"

	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

// Measure returns a region's exact size, and the key that divides its bytes most evenly.
func (s *Store) Measure(ctx context.Context, route region.Route) (regionserver.Size, error) {
	// Serve would count this as a request, so it is used only to recover a region that nobody has asked for.
	sl := s.slot(route)
	if sl == nil {
		if blank, err := s.blank(ctx, route); err != nil || blank {
			return regionserver.Size{}, err
		}
		err := s.serve(ctx, route.Table, route.Start, route.Epoch, func(route region.Route) (err error) {
			sl, err = s.ensureSlot(route)
			return err
		})
		if err != nil {
			return regionserver.Size{}, err
		}
	}
	v, err := sl.view(ctx)
	if err != nil {
		return regionserver.Size{}, err
	}
	defer v.release()
	return v.measure()
}

func (v *View) measure() (regionserver.Size, error) {
	size := regionserver.Size{Bytes: uint64(v.size.Bytes), Rows: uint64(v.size.Rows)}
	if known := v.middle.Load(); known != nil {
		size.SplitKey = *known
		return size, nil
	}
	from, below := v.nearMiddle()
	var middle string
	err := v.scan(region.Range{Start: from}, false, func(key, stored string) bool {
		bytes := storedBytes(key, stored)
		if below > 0 { // Otherwise the lower half would be empty.
			if middle = key; 2*below+bytes >= v.size.Bytes {
				return false
			}
		}
		below += bytes
		return true
	})
	if err == nil {
		size.SplitKey = strings.Clone(middle)
		v.middle.Store(&size.SplitKey)
	}
	return size, err
}

// nearMiddle returns the start of the last page that has less than half of the region below it,
// and how many bytes that is. It reads no page.
func (v *View) nearMiddle() (key string, below int64) {
	recent := v.recent.Iter()
	more := recent.First()
	var grown, earlier int64 // by the recent writes so far; in the runs so far
	for _, r := range v.layout.runs {
		for _, span := range r.Spans {
			if !r.file.Range.Contains(span.Start) {
				continue
			}
			for ; more && recent.Key() < span.Start; more = recent.Next() {
				grown += recent.Value().growth(recent.Key())
			}
			bytes := earlier + grown + span.Before.Bytes - r.from.Bytes
			if 2*bytes >= v.size.Bytes {
				return key, below
			}
			key, below = span.Start, bytes
		}
		earlier += r.bytes()
	}
	return key, below
}
