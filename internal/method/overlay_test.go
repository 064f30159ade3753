package method

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func numbered(n int) string { return fmt.Sprintf("k%07d", n) }

// Two overlays lie over some rows, as a call's writes lie over those that are queued.
func TestOverlaysScanAsAMapDoes(t *testing.T) {
	const keys = 300
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		o, model := &Overlay{}, map[string]string{}
		for step := range 450 {
			if step == 150 || step == 300 {
				o = &Overlay{Base: o}
			}
			from := random.IntN(keys)
			switch random.IntN(5) {
			case 0:
				for i := range random.IntN(40) {
					o.Writes.Set(numbered(from+i), Write{Deleted: true})
					delete(model, numbered(from+i))
				}
			case 1:
				for i := range 1 + random.IntN(2)*random.IntN(20) {
					model[numbered(from+i)] = fmt.Sprint(step)
					o.Writes.Set(numbered(from+i), Write{Value: fmt.Sprint(step)})
				}
			default:
				rows, reverse := region.Range{Start: numbered(from), End: numbered(from + random.IntN(keys))}, random.IntN(2) == 0
				if random.IntN(3) == 0 {
					rows.Start = ""
				}
				var got, want []string
				for _, row := range slices.Sorted(maps.Keys(model)) {
					if rows.Contains(row) {
						want = append(want, row+"="+model[row])
					}
				}
				if reverse {
					slices.Reverse(want)
				}
				limit := 1 + random.IntN(2)*random.IntN(keys)
				err := o.Scan(rows, reverse, func(row, value string) bool {
					got = append(got, row+"="+value)
					return len(got) < limit
				})
				if want = want[:min(limit, len(want))]; err != nil || !slices.Equal(got, want) {
					t.Fatalf("seed %d, step %d: %v in reverse=%v has %v, %v; want %v", seed, step, rows, reverse, got, err, want)
				}
			}
		}
	}
}

// countedRows counts what the scans of an overlay step on.
type countedRows struct {
	*Overlay
	count *int
}

func (c countedRows) Scan(rows region.Range, reverse bool, yield func(row, value string) bool) error {
	scan := overlayScan{Overlay: c.Overlay, rows: rows, reverse: reverse, yield: func(row, value string) bool {
		*c.count++
		return yield(row, value)
	}}
	err := scan.run()
	*c.count += scan.deletions
	return err
}

func TestAnOverlayPaysForItsDeletionsOnce(t *testing.T) {
	for _, c := range []struct {
		name                string
		popsACall           int
		stuckHead, priority bool
	}{
		{name: "in one call", popsACall: MaxWrites},
		{name: "in calls that are queued", popsACall: 20},
		{name: "behind an entry that stays", popsACall: MaxWrites, stuckHead: true},
		{name: "with pushes into what is drained", popsACall: 500, priority: true},
	} {
		for _, reverse := range []bool{false, true} {
			drain := func(entries int) (steps int) {
				random := rand.New(rand.NewPCG(1, 0))
				key := func(i int) string { return numbered(map[bool]int{false: i, true: entries - i}[reverse]) }
				stored := &Overlay{}
				for i := range entries {
					stored.Writes.Set(key(i), Write{})
				}
				queued := countedRows{&Overlay{Base: countedRows{stored, &steps}}, &steps}
				call := countedRows{&Overlay{Base: queued}, &steps}
				for pops := 1; ; pops++ {
					head := ""
					_ = call.Scan(region.Prefix("k"), reverse, func(row, _ string) bool { // No base fails.
						if c.stuckHead && row == key(0) {
							return true
						}
						head = row
						return false
					})
					if head == "" {
						return steps
					}
					call.Writes.Set(head, Write{Deleted: true})
					if c.priority && pops%4 == 0 && pops < entries {
						call.Writes.Set(key(random.IntN(pops/2))+"+", Write{})
					}
					if pops%c.popsACall == 0 {
						for row, w := range call.Writes.Scan {
							queued.Writes.Set(row, w)
						}
						call.Writes = Writes{}
					}
				}
			}
			if small, large := drain(1000), drain(10_000); large > 12*small {
				t.Errorf("%s, reverse=%v: ten times the entries take %d steps against %d", c.name, reverse, large, small)
			}
		}
	}
}
