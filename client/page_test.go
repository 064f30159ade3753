package client

import (
	"errors"
	"reflect"
	"testing"

	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestAPackedRowThatIsCutShortIsAnError(t *testing.T) {
	const packed = "\x01k\x81\x01\x08\x01a\x00\x01b\x02xy"
	unpack := func(data string) (rows []Row, failure error) {
		yieldRows(&wire.ScanResponse{Packed: &wire.PackedRows{Data: []byte(data)}}, func(row Row, err error) bool {
			if failure = err; err == nil {
				rows = append(rows, row)
			}
			return true
		})
		return rows, failure
	}
	want := []Row{{Key: "k", Version: 129, Columns: map[string]string{"a": "", "b": "xy"}}}
	if rows, err := unpack(packed); err != nil || !reflect.DeepEqual(rows, want) {
		t.Fatalf("got %v, %v", rows, err)
	}
	bad := []string{"\x01k\x01\x02\x01a"} // Its column has no value.
	for n := 1; n < len(packed); n++ {
		bad = append(bad, packed[:n])
	}
	for _, data := range bad {
		if rows, err := unpack(packed + data); !errors.Is(err, errBadPage) || !reflect.DeepEqual(rows, want) {
			t.Errorf("%q gave %v, %v", data, rows, err)
		}
	}
}
