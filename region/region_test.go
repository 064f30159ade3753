package region_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestRegionNamesAreHBases(t *testing.T) {
	for _, test := range []struct {
		table, start string
		id           uint64
		want         string
	}{
		{"mytable", "", 1438832261249, "mytable,,1438832261249.ea2b47e1eba6dd9a7121315cdf0e4f67."},
		{"TestTable", "0094429456", 1289497600452, "TestTable,0094429456,1289497600452.527db22f95c8a9e0116f0cc13c680396."},
		{"KYLIN_HBWCQ5ZQR1", "\x001", 1494915979852, `KYLIN_HBWCQ5ZQR1,\x001,1494915979852.71f4a908f1e460ac95dfadcf5ab8ecfd.`},
		{region.RootTable, "", 0, "-ROOT-,,0"},
		{region.MetaTable, "", 1, ".META.,,1"},
	} {
		if got := (region.Region{Table: test.table, Range: region.Range{Start: test.start}, ID: test.id}).Name(); got != test.want {
			t.Errorf("got %s, want %s", got, test.want)
		}
	}
}

func TestTableNamesFollowHBasesRules(t *testing.T) {
	longest := strings.Repeat("t", region.MaxTableNameBytes)
	for _, name := range []string{"_under_start_ok", "9_9_0.table_02", "trailingdots..", "ns:my_table_01-02", longest, region.RootTable, region.CatalogTable} {
		if err := region.CheckTable(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"", " ", ":a", "a:", "%:a", ".dot", "-dash", "ns:-dash", "a:b:c", "a,b", "a/b", "a\x00", "é", longest + "t"} {
		if err := region.CheckTable(name); !errors.Is(err, region.ErrInvalid) {
			t.Errorf("CheckTable(%q) = %v", name, err)
		}
	}
	if err := region.CheckName("group", "a:b"); !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), "group") {
		t.Errorf("a group with a colon: %v", err)
	}
}

func TestErrorHasOnlyItsOwnKind(t *testing.T) {
	err := region.Errorf(region.ErrUnavailable, "after %v", region.ErrStaleRoute)
	if !errors.Is(err, region.ErrUnavailable) || errors.Is(err, region.ErrStaleRoute) || err.Error() != "after stale route" {
		t.Errorf("got %#v", err)
	}
}

func ExampleEscape() {
	fmt.Println(region.Escape("Zürich"), region.Escape("id\x00\x2a"))
	// Output: Zürich id\x00*
}

func ExamplePrefix() {
	orders := region.Prefix("order-")
	fmt.Println(orders, orders.Contains("order-1042"), orders.Contains("orders"))
	// Output: {order- order.} true false
}
