package rows

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

func FuzzAnEntryIsAppliedOrCalledDamaged(f *testing.F) {
	var batch Batch
	batch.Put("a", []Column{{"x", "1"}, {"y", ""}})
	batch.add(mutation{flags: flagReplace | flagIfVersion | flagSetVersion, key: "a", ifVersion: 1, setVersion: 9}, []Column{{"z", "2"}})
	batch.Delete("b")
	f.Add(byte(opWrite), header{requestID: "0123456789abcdef", floor: "0"}.encode(&batch))
	f.Add(byte(opWrite), append(header{}.encode(&Batch{}), batch.data[:5]...))
	f.Add(byte(opSeal), header{mark: mark{1, 2}, seal: "s"}.encode(&Batch{}))
	f.Fuzz(func(t *testing.T, op byte, entry []byte) {
		s := (&Engine{}).NewState(region.Region{Table: region.MetaTable})
		for range 2 {
			if _, err := s.Apply(shard.Op(op), entry); errors.Is(err, region.ErrDamaged) || shard.Op(op) > opRaise && errors.Is(err, region.ErrInvalid) {
				return
			} else if err != nil {
				t.Fatal(err)
			}
		}
		var counted chunk.Tally
		err := s.View().scan(region.Range{}, false, func(key, stored string) bool {
			decodeRow(key, stored).Wire()
			counted = counted.Plus(chunk.Record{Key: key, Value: stored}.Tally())
			return true
		})
		if size := s.View().size; err != nil || counted.Rows != size.Rows || counted.Bytes != size.Bytes {
			t.Fatalf("a scan finds %v, %v; the region says %v", counted, err, size)
		}
	})
}

func FuzzARegionHeaderIsReadOrRefused(f *testing.F) {
	f.Add((&regionHeader{clock: 9, lastDelete: 3, mark: mark{1, 2}, seal: "s", floor: "f"}).encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if l, err := decodeRegionHeader(shard.Image{Contents: shard.Contents{Extra: data}}); err == nil {
			if again, err := decodeRegionHeader(shard.Image{Contents: shard.Contents{Extra: l.encode()}}); again != l || err != nil {
				t.Fatalf("%v came back as %v, %v", l, again, err)
			}
		}
	})
}
