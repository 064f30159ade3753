package savepoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func planRevert(t *testing.T, c *client.Client, s *Savepoint, table string, keys region.Range) (*Revert, error) {
	return PlanRevert(t.Context(), c, s, table, keys, func(Difference) error { return nil }, nil)
}

func rowsOf(t *testing.T, c *client.Client, table string) map[string]client.Row {
	rows := map[string]client.Row{}
	for row, err := range c.Table(table).Scan(t.Context(), region.Range{}) {
		must(t, err)
		rows[row.Key] = row
	}
	return rows
}

// failingFiles stops a revert at one of its chunks.
type failingFiles struct {
	Files
	name string
}

func (f failingFiles) Get(ctx context.Context, name string) ([]byte, error) {
	if name == f.name {
		return nil, context.Canceled
	}
	return f.Files.Get(ctx, name)
}

func TestARevertThatIsCutShortIsFinishedByAnotherUnderNewVersions(t *testing.T) {
	t.Parallel()
	c, random := talking(t, nil), rand.New(rand.NewPCG(1, 2))
	must(t, c.Admin().CreateTable(t.Context(), "t", client.TableSpec{Regions: 4}))
	scribble := func() {
		var mutations []client.Mutation
		for i := range 1 << 14 {
			switch m := (client.Mutation{Key: fmt.Sprintf("%04x", 4*i)}); random.IntN(4) {
			case 0:
				m.Delete = true
				mutations = append(mutations, m)
			case 1, 2:
				m.Columns = map[string]string{fmt.Sprint(random.IntN(2)): fmt.Sprint(random.IntN(2))}
				mutations = append(mutations, m)
			}
		}
		_, err := c.Table("t").Write(t.Context(), mutations)
		must(t, err)
	}
	scribble()
	s, saved := save(t, c, t.TempDir(), "t"), rowsOf(t, c, "t")
	scribble()
	_, err := c.Admin().Split(t.Context(), "t", "2222")
	must(t, err)
	before, keys := rowsOf(t, c, "t"), region.Range{Start: "1000", End: "f000"}

	r, err := planRevert(t, c, s, "t", keys)
	must(t, err)
	r.savepoint = &Savepoint{s.Metadata, failingFiles{s.files, r.table.Paths(r.table.Regions[3])[0]}}
	if done, err := r.Run(t.Context(), nil); err == nil || done == (Tally{}) || done == r.Planned {
		t.Fatalf("the first run has changed %v of %v, and returned %v", done, r.Planned, err)
	}
	r, err = planRevert(t, c, s, "t", keys)
	must(t, err)
	_, err = r.Run(t.Context(), nil)
	must(t, err)

	after := rowsOf(t, c, "t")
	for i := range 1 << 14 {
		key := fmt.Sprintf("%04x", 4*i)
		want, got := before[key], after[key]
		if keys.Contains(key) {
			want = saved[key]
		}
		if !maps.Equal(want.Columns, got.Columns) || want.Key != got.Key {
			t.Fatalf("row %s is %v, want %v", key, got, want)
		}
		if same := maps.Equal(before[key].Columns, got.Columns); same && got.Version != before[key].Version ||
			!same && got.Key != "" && got.Version <= max(before[key].Version, saved[key].Version) {
			t.Fatalf("row %s was saved as %v, then was %v, and is %v", key, saved[key], before[key], got)
		}
	}
}

func TestARevertRefusesARangeThatIsNotSavedWholeAndSound(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c, _, s := saved(t, dir)
	table, low, high := &s.Tables[0], region.Range{End: "5"}, region.Range{Start: "5"}
	expect := func(keys region.Range, refusal string) {
		t.Helper()
		if _, err := planRevert(t, c, s, "t", keys); (err == nil) != (refusal == "") || !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("%v: got %v, want %q", keys, err, refusal)
		}
	}
	w := &writer{metadata: *s.Metadata}
	w.omitRegion(table, table.Range(1), region.ErrDamaged)
	s.Omitted = w.metadata.Omitted
	expect(low, "lacks a part")
	expect(high, "")
	s.Omitted[0].Reason = "somewhere"
	expect(high, "lacks a part")

	table.Partial = false
	must(t, os.WriteFile(filepath.Join(dir, table.Paths(table.Regions[99])[0]), []byte("garbage"), 0o600))
	expect(low, "")
	expect(region.Range{}, "is damaged")
}

func TestARevertNamesAnObjectThatIsTooLargeBeforeItChangesAnything(t *testing.T) {
	t.Parallel()
	c := talking(t, nil)
	fill := func(key string, entries int, value string) {
		for i := range entries {
			set := &wire.MendRequest_Entry{Entry: fmt.Append(nil, i), Value: []byte(value)}
			must(t, c.Session().Table("senders").Mend(t.Context(), key, &wire.MendRequest{Action: &wire.MendRequest_Set{Set: set}}))
		}
	}
	large := strings.Repeat("x", 999_999)
	fill("a", 1, "saved")
	fill("b", 9, large+"1")
	s := save(t, c, t.TempDir(), "senders")
	fill("a", 2, "later")
	fill("b", 9, "later")

	var named []string
	r, err := PlanRevert(t.Context(), c, s, "senders", region.Range{}, func(d Difference) error {
		named = append(named, fmt.Sprint(d.Key, " ", d.TooLarge))
		return nil
	}, nil)
	must(t, err)
	before := rowsOf(t, c, "senders")
	if _, err := r.Run(t.Context(), nil); !errors.Is(err, region.ErrInvalid) || !slices.Equal(named, []string{"a false", "b true"}) {
		t.Fatalf("it has named %q, and returned %v", named, err)
	}
	if diff := cmp.Diff(before, rowsOf(t, c, "senders")); diff != "" {
		t.Fatal(diff)
	}

	// It is the change that has to fit, and not the object.
	fill("b", 8, large+"1")
	r, err = planRevert(t, c, s, "senders", region.Range{})
	must(t, err)
	if done, err := r.Run(t.Context(), nil); done != (Tally{PutBack: 2}) || err != nil {
		t.Fatalf("it has changed %v, and returned %v", done, err)
	}
	if r, err = planRevert(t, c, s, "senders", region.Range{}); err != nil || r.Planned != (Tally{}) {
		t.Errorf("afterwards the plan is %v, %v", r, err)
	}
}
