package chunk

// A Record is a key and its value. One with no value says that the key has been deleted.
type Record struct {
	Key, Value string
	// Hides is the size of the older record, in another chunk, that this one stands in place of.
	// With it, the tallies of chunks that lie over one another add up to that of what shows.
	Hides int64
}

// Size returns the bytes of the key and the value, and 0 for a delete.
func (r Record) Size() int64 {
	if r.Value == "" {
		return 0
	}
	return int64(len(r.Key) + len(r.Value))
}

// Tally counts the one record.
func (r Record) Tally() Tally {
	return Tally{Rows: min(r.Size(), 1) - min(r.Hides, 1), Bytes: r.Size() - r.Hides, Stored: int64(len(r.Key) + len(r.Value))}
}

// A Tally counts records.
type Tally struct {
	// Rows and Bytes are what they add to those that they lie over, which may be less than nothing.
	Rows, Bytes int64
	// Stored is the bytes of their own keys and values. It equals Bytes if none hides or deletes.
	Stored int64
}

// Plus returns the tally of both.
func (t Tally) Plus(u Tally) Tally {
	return Tally{t.Rows + u.Rows, t.Bytes + u.Bytes, t.Stored + u.Stored}
}

// Minus returns the tally without a part of it.
func (t Tally) Minus(u Tally) Tally {
	return Tally{t.Rows - u.Rows, t.Bytes - u.Bytes, t.Stored - u.Stored}
}
