package rowstore

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/internal/rowstore/chunk"
	"github.com/rootmeta/rootmeta/internal/shard"
	"github.com/rootmeta/rootmeta/region"
)

func FuzzAnEntryIsAppliedOrCalledDamaged(f *testing.F) {
	var batch Batch
	batch.Put("a", []Column{{"x", "1"}, {"y", ""}})
	batch.add(mutation{flags: flagReplace | flagIfVersion | flagSetVersion, key: "a", ifVersion: 1, setVersion: 9}, []Column{{"z", "2"}})
	batch.Delete("b")
	f.Add(byte(opWrite), append(header{requestID: "0123456789abcdef", floor: "0"}.append(nil), batch.data...))
	f.Add(byte(opWrite), append(header{}.append(nil), batch.data[:5]...))
	f.Add(byte(opSeal), header{mark: mark{1, 2}, seal: "s"}.append(nil))
	f.Fuzz(func(t *testing.T, op byte, entry []byte) {
		s := newState(&Store{}, region.Region{Table: region.MetaTable})
		for range 2 {
			if _, err := s.Apply(shard.Op(op), entry); errors.Is(err, region.ErrDamaged) {
				return
			} else if err != nil {
				t.Fatal(err)
			}
		}
		var counted chunk.Tally
		err := s.view().scan(region.Range{}, false, func(key, stored string) bool {
			wireRow(decodeRow(key, stored))
			resize(&counted, 0, storedBytes(key, stored))
			return true
		})
		if err != nil || counted != s.size {
			t.Fatalf("a scan finds %v, %v; the region says %v", counted, err, s.size)
		}
	})
}

func FuzzALedgerOrADeltaIsReadOrRefused(f *testing.F) {
	var delta chunk.Builder
	delta.Add(deltaRequest+"0123456789abcdef", string(appendReceipt(nil, 7, newOutcome(done, 1))))
	delta.Add(deltaRow+"a", "\x00\x01\x01x\x011")
	f.Add(delta.Finish())
	f.Add((&ledger{clock: 9, lastDelete: 3, mark: mark{1, 2}, seal: "s", floor: "f"}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		into := newMemtable()
		if readDelta(data, region.Range{Start: "a", End: "b"}, into, &chunk.Tally{}) == nil {
			for _, key := range into.rows.Keys() {
				if key < "a" || key >= "b" {
					t.Fatalf("key %q is outside the range", key)
				}
			}
		}
		if l, err := decodeLedger(shard.Image{Contents: shard.Contents{Extra: data}}); err == nil {
			if again, err := decodeLedger(shard.Image{Contents: shard.Contents{Extra: l.encode()}}); again != l || err != nil {
				t.Fatalf("%v came back as %v, %v", l, again, err)
			}
		}
	})
}
