package root_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

func FuzzAPointerComesBackOrIsDamaged(f *testing.F) {
	f.Add([]byte(`{"server":"host:7610","start_code":3,"epoch":18446744073709551615}`))
	f.Add([]byte(`{"server":"","epoch":1e3}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		pointer, err := root.ParsePointer(data)
		if errors.Is(err, region.ErrDamaged) {
			return
		} else if err != nil || pointer.Server == "" {
			t.Fatalf("got %+v, %v", pointer, err)
		}
		if data, err = json.Marshal(root.PointerTo(pointer.Route())); err != nil {
			t.Fatal(err)
		}
		if again, err := root.ParsePointer(data); err != nil || again != pointer {
			t.Fatalf("%+v came back as %+v, %v", pointer, again, err)
		}
	})
}
