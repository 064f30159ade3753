package root_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

func TestPointerIsReadableJSONAndComesBack(t *testing.T) {
	route := region.Route{Region: root.Bootstrap()[0], Server: "host:7610", StartCode: 3, Epoch: 9}
	data, err := json.Marshal(root.PointerTo(route))
	if want := `{"server":"host:7610","start_code":3,"epoch":9}`; err != nil || string(data) != want {
		t.Fatalf("got %s, %v", data, err)
	}
	if pointer, err := root.ParsePointer(data); err != nil || pointer.Route() != route {
		t.Errorf("got %v, %v", pointer, err)
	}
}

func TestPointerWithoutAServerIsDamaged(t *testing.T) {
	for _, data := range []string{"", "host:7610", "null", `{"epoch":1}`, `{"server":"a","epoch":-1}`} {
		if _, err := root.ParsePointer([]byte(data)); !errors.Is(err, region.ErrDamaged) {
			t.Errorf("%q: %v", data, err)
		}
	}
}

func TestBootstrapPutsEachTableAfterItsIndex(t *testing.T) {
	var tables []string
	for _, r := range root.Bootstrap() {
		if above, ok := root.Above(r.Table); ok && !slices.Contains(tables, above) || !region.IsSystem(r.Table) || r.Range != (region.Range{}) {
			t.Errorf("%s comes after %q", r.Name(), tables)
		}
		tables = append(tables, r.Table)
	}
	if first := root.Bootstrap(); first[0].Name() != "-ROOT-,,0" || first[1].Name() != ".META.,,1" {
		t.Errorf("the first regions are %s and %s", first[0].Name(), first[1].Name())
	}
}

func ExampleAbove() {
	for table, ok := root.Above("orders"); ok; table, ok = root.Above(table) {
		fmt.Println(table)
	}
	// Output:
	// .META.
	// -ROOT-
}
