package catalog

import (
	"errors"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

// stored reads entries back from their rows.
func stored(entries ...Entry) Getter {
	return func(name string) (Entry, bool, error) {
		for _, e := range entries {
			if e.Name == name {
				decoded, err := Decode(Key(name), e.Columns())
				return decoded, true, err
			}
		}
		return Entry{}, false, nil
	}
}

var (
	base   = Entry{Name: "z:base", UID: "1", State: Ready, Group: "g"}
	middle = Entry{Name: "a:middle", UID: "2", State: Ready, Base: "z:base", BaseUID: "1", Range: region.Range{Start: "f", End: "r\xff"}}
	inner  = Entry{Name: "inner", UID: "3", State: Ready, Base: "a:middle", BaseUID: "2", Range: region.Range{Start: "n"}}
)

func TestViewOnAViewInAnEarlierDatabaseLeadsToItsTable(t *testing.T) {
	info, err := Resolve("default:inner", stored(inner, middle, base))
	if view := info.GetView(); err != nil || view.GetTable() != "z:base" || info.GetGroup() != "g" ||
		string(view.GetTableRange().GetStart()) != "n" || string(view.GetTableRange().GetEnd()) != "r\xff" {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestViewIsInactiveOnlyWhenItsBaseIsReallyGone(t *testing.T) {
	again := base
	again.UID = "4"
	for says, get := range map[string]Getter{"z:base, the base of a:middle, was dropped": stored(inner, middle), "created again": stored(inner, middle, again)} {
		if info, err := Resolve("inner", get); err != nil || !strings.Contains(info.GetView().GetInactive(), says) {
			t.Errorf("got %v, %v; want it inactive because %q", info, err, says)
		}
	}
	_, err := Resolve("inner", func(name string) (Entry, bool, error) {
		if name == base.Name {
			return Entry{}, false, region.ErrUnavailable
		}
		return stored(inner, middle)(name)
	})
	if !errors.Is(err, region.ErrUnavailable) {
		t.Errorf("with the base's catalog region unavailable: got %v", err)
	}
}
