package wal

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
)

var testSalt = saltOf(Dir + "/test")

func decodeAll(log []byte) (writes []write, damagedAt int) {
	damagedAt = decode(log, testSalt, func(w write) { writes = append(writes, w) })
	return writes, damagedAt
}

func TestACommitThatAUserHasStoredDoesNotMakeATornTailLookLikeDamage(t *testing.T) {
	forged := encode([]write{{"victim", 0, []byte("forged")}}, saltOf(Dir+"/another"))
	log := encode([]write{{"a", 0, forged}}, testSalt)
	clear(log[:prefixBytes])
	if writes, damagedAt := decodeAll(log); len(writes) > 0 || damagedAt >= 0 {
		t.Errorf("found %v, and damage at %d", writes, damagedAt)
	}
}

// FuzzLog takes its input for a log, for the body of a commit whose checksums hold, and for the bytes of a write.
func FuzzLog(f *testing.F) {
	commit := encode([]write{{"a", 1, []byte("one")}, {"b/c", 1 << 40, []byte("two")}}, testSalt)
	f.Add(slices.Concat(commit, commit, make([]byte, 20)))
	f.Add(slices.Concat(commit[1:], commit[:20]))
	f.Add(commit[prefixBytes:])
	f.Fuzz(func(t *testing.T, data []byte) {
		writes, damagedAt := decodeAll(data)
		if damagedAt < -1 || damagedAt >= len(data) {
			t.Errorf("damage at %d of %d bytes", damagedAt, len(data))
		}
		decodeWrites(data, func(w write) { writes = append(writes, w) })
		for _, w := range writes {
			if w.offset < 0 || !bytes.Contains(data, w.data) {
				t.Errorf("found %v", w)
			}
		}
		want := slices.Concat(writes, []write{{"last", int64(len(data)), append([]byte{1}, data...)}})
		if got, damagedAt := decodeAll(encode(want, testSalt)); !reflect.DeepEqual(got, want) || damagedAt >= 0 {
			t.Errorf("wrote %v, and read %v with damage at %d", want, got, damagedAt)
		}
	})
}
