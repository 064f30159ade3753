package policy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// MaxNewRegions bounds the regions that a table starts with.
const MaxNewRegions = 10_000_000

// EvenSplits returns the function that gives the ith of the keys, from 1, that cut a table into
// regions even parts. The algorithms are HBase's: eight hex digits, eight decimal digits, or eight bytes.
func EvenSplits(algorithm string, regions uint64) (func(i uint64) string, error) {
	if regions < 1 || regions > MaxNewRegions {
		return nil, region.Errorf(region.ErrInvalid, "a table starts with 1 to %d regions, not %d", MaxNewRegions, regions)
	}
	switch algorithm {
	case "hex":
		return func(i uint64) string { return fmt.Sprintf("%08x", (1<<32)/regions*i) }, nil
	case "decimal":
		return func(i uint64) string { return fmt.Sprintf("%08d", 100_000_000/regions*i) }, nil
	case "uniform":
		return func(i uint64) string {
			step, _ := bits.Div64(1, 0, regions) // One region has no split key, so regions is at least 2.
			return string(binary.BigEndian.AppendUint64(nil, step*i))
		}, nil
	}
	return nil, region.Errorf(region.ErrInvalid, "unknown algorithm %q: use hex, decimal or uniform", region.Escape(algorithm))
}

// SortSplitKeys puts a user's split keys in order, each once, without the start of the table.
func SortSplitKeys(table string, keys [][]byte) ([][]byte, error) {
	for _, key := range keys {
		if err := region.CheckKey(table, string(key)); err != nil {
			return nil, err
		}
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(key []byte) bool { return len(key) == 0 })
	slices.SortFunc(keys, bytes.Compare)
	return slices.CompactFunc(keys, bytes.Equal), nil
}
