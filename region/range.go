package region

// A Range is the keys from Start up to, and not including, End. An empty End is the end of the
// table, so the zero Range holds every key.
type Range struct {
	Start, End string
}

// Contains reports whether key is in the range.
func (r Range) Contains(key string) bool {
	return r.Start <= key && (r.End == "" || key < r.End)
}

// Empty reports whether the range holds no key.
func (r Range) Empty() bool {
	return r.End != "" && r.End <= r.Start
}

// Overlaps reports whether some key is in both ranges.
func (r Range) Overlaps(other Range) bool {
	return !r.Intersect(other).Empty()
}

// Intersect returns the keys that are in both ranges. The result may be [Range.Empty].
func (r Range) Intersect(other Range) Range {
	r.Start = max(r.Start, other.Start)
	if r.End == "" || (other.End != "" && other.End < r.End) {
		r.End = other.End
	}
	return r
}

// Prefix returns the range of the keys that begin with prefix.
func Prefix(prefix string) Range {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xFF {
			return Range{Start: prefix, End: prefix[:i] + string([]byte{prefix[i] + 1})}
		}
	}
	return Range{Start: prefix}
}
