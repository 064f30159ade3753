package meta_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func wantAscending(t *testing.T, names ...string) {
	t.Helper()
	previous := ""
	for _, name := range names {
		key, err := meta.ParseRowName(name)
		if err != nil || key <= previous {
			t.Errorf("%s does not sort after %s: %v", name, meta.RowName(previous), err)
		}
		previous = key
	}
}

func TestRowsSortByTableStartAndID(t *testing.T) {
	wantAscending(t, "t,,9", "t,,10", `t,\x00,1`, `t,\x00\x00,1`, "t,$,1", "t,,,1", "t,a,9", "t,a!,1", "t,a,1,1", `t,\xFF,1`, "t-1,,1", "t.a,,1", "t1,,1")
	wantAscending(t, ".META.,,1", ".META.,t,,0,2", ".META.,t,,0,10", `.META.,t,\x00,0,1`, ".META.,t,a,0,1", ".META.,t-1,,0,1")
}

func TestBoundaryAndProbeEncloseTheRowsOfOneStartKey(t *testing.T) {
	row := func(table, start string) string {
		return meta.Key(region.Region{Table: table, Range: region.Range{Start: start}, ID: 7})
	}
	ascending := []string{row("t", "j\xff"), meta.Boundary("t", "k"), row("t", "k"), meta.Probe("t", "k"), meta.Boundary("t", "k\x00")}
	for i, key := range ascending[1:] {
		if key <= ascending[i] || meta.TableOf(key) != "t" {
			t.Errorf("%q follows %q", key, ascending[i])
		}
	}
	if got, ok := meta.BoundaryOf(row("t", "k")); !ok || got != meta.Boundary("t", "k") {
		t.Errorf("BoundaryOf = %q, %v", got, ok)
	}
	whole, part := meta.Span("t", region.Range{}), meta.Span("t", region.Range{Start: "c", End: "k"})
	if !whole.Contains(row("t", "")) || !whole.Contains(row("t", "\xff\xff")) || whole.Contains(row("t-1", "")) {
		t.Errorf("the span of the table is %q", whole)
	}
	if !part.Contains(row("t", "c")) || part.Contains(row("t", "k")) {
		t.Errorf("the span of [c, k) is %q", part)
	}
}

func TestLongestKeyFitsAtBothLevels(t *testing.T) {
	probe := meta.Probe(strings.Repeat("t", region.MaxTableNameBytes), strings.Repeat("\x00", region.MaxKeyBytes))
	if err := errors.Join(region.CheckKey(region.MetaTable, probe), region.CheckKey(region.RootTable, meta.Probe(region.MetaTable, probe))); err != nil {
		t.Error(err)
	}
}

func TestParseBoundary(t *testing.T) {
	for text, want := range map[string]string{"": "", "t": meta.Boundary("t", ""), `d:t,a,1\x00`: meta.Boundary("d:t", "a,1\x00")} {
		if got, err := meta.ParseBoundary(text); err != nil || got != want {
			t.Errorf("ParseBoundary(%s) = %q, %v", text, got, err)
		}
	}
	for _, text := range []string{",k", "a b,k", `t,\x`, "t," + strings.Repeat("k", region.MaxKeyBytes+1)} {
		if _, err := meta.ParseBoundary(text); !errors.Is(err, region.ErrInvalid) {
			t.Errorf("ParseBoundary(%.20s): %v", text, err)
		}
	}
}

func FuzzRegionNameLeadsBackToItsRow(f *testing.F) {
	for _, start := range []string{"", ",", "a,1", "a,1.0123456789abcdef0123456789abcdef.", "\x00\xff", `\`, "é"} {
		f.Add(start, uint64(1438832261249))
	}
	f.Fuzz(func(t *testing.T, start string, id uint64) {
		_, _ = meta.ParseRowName(start) // Whatever is typed, it must not panic.
		start = start[:min(len(start), region.MaxKeyBytes)]
		for _, r := range []region.Region{
			{Table: "d:t", Range: region.Range{Start: start}, ID: id},
			{Table: region.MetaTable, Range: region.Range{Start: meta.Boundary("t", start)}, ID: id},
		} {
			if key, err := meta.ParseRowName(r.Name()); err != nil || key != meta.Key(r) || meta.RowName(key) != r.Name() {
				t.Errorf("%s leads to %q, %v", r.Name(), key, err)
			}
		}
	})
}

func ExampleBoundary() {
	second := region.Region{Table: region.MetaTable, Range: region.Range{Start: meta.Boundary("orders", "m")}, ID: 3}
	fmt.Println(second.Name())
	// Output: .META.,orders,m,0,3
}
