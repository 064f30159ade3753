package tuple

import (
	"cmp"
	"math"
	"strings"
	"testing"
)

func FuzzEncodingKeepsTheOrderAndDecodes(f *testing.F) {
	f.Add("t", "", uint64(math.MaxUint64), "t", "\x00", uint64(0))
	f.Add("t", "\xff", uint64(1), "t-1", "", uint64(1))
	f.Add("t", "a\x00\x01", uint64(1), "t", "a", uint64(2))
	f.Add("t", "a\x00\xff", uint64(255), "t", "a\x00\xff", uint64(256))
	f.Fuzz(func(t *testing.T, tableA, startA string, idA uint64, tableB, startB string, idB uint64) {
		tableA, tableB = strings.ReplaceAll(tableA, "\x00", ""), strings.ReplaceAll(tableB, "\x00", "")
		a, b := Encode(tableA, startA, idA), Encode(tableB, startB, idB)
		want := cmp.Or(cmp.Compare(tableA, tableB), cmp.Compare(startA, startB), cmp.Compare(idA, idB))
		if got := cmp.Compare(a, b); got != want {
			t.Errorf("%q and %q compare as %d, want %d", a, b, got, want)
		}
		if table, start, id, ok := Decode(a); !ok || table != tableA || start != startA || id != idA {
			t.Errorf("Decode(%q) = %q, %q, %d, %v", a, table, start, id, ok)
		}
	})
}

func FuzzDecodeTakesOnlyWhatEncodeMakes(f *testing.F) {
	for _, key := range []string{"", "t", "t\x00\x00\x011234567", "t\x00a\x00b\x00\x0112345678", "t\x00a\x00\x0212345678", Encode("t", "\x00", 1)} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if table, start, id, ok := Decode(key); ok && Encode(table, start, id) != key {
			t.Errorf("Decode(%q) = %q, %q, %d", key, table, start, id)
		}
	})
}
