package meta_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func FuzzARowIsARouteThatComesBackOrIsDamaged(f *testing.F) {
	f.Add(meta.Boundary("t", "a,\x00"), "uid,group,z,\xff", "host:1", "3", "9")
	f.Add("t", ",", "", "-1", "")
	f.Fuzz(func(t *testing.T, key, info, server, startCode, epoch string) {
		r, err := meta.Decode(key, maps.All(map[string]string{"info:regioninfo": info, "info:server": server, "info:serverstartcode": startCode, "info:epoch": epoch}))
		if errors.Is(err, region.ErrDamaged) {
			return
		}
		columns := maps.Collect(meta.Columns(r))
		if err != nil || meta.Key(r.Region) != key || columns["info:regioninfo"] != info || columns["info:server"] != server {
			t.Fatalf("got %+v, %v", r, err)
		}
		if again, err := meta.Decode(key, maps.All(columns)); err != nil || again != r {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}

func FuzzATypedRowNameIsShownAsOneThatMeansTheSame(f *testing.F) {
	for _, text := range []string{"t", "t,a,1", `d:t,\x00,,7.0123456789abcdef0123456789abcdef.`, ".META.,,1", ".META.,t,a,0,2", "-ROOT-,,0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		key, err := meta.ParseRowName(text)
		if errors.Is(err, region.ErrInvalid) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		if again, err := meta.ParseRowName(meta.RowName(key)); err != nil || again != key {
			t.Fatalf("%q is shown as %s, which is %q, %v", key, meta.RowName(key), again, err)
		}
	})
}
