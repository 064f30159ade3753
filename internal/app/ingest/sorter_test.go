package ingest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/client"
)

func TestSorterKeepsEveryRowAndTheOrderOfRepeatsAcrossRuns(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	for _, runBytes := range []int{1, 2000, sortRunBytes} {
		s, random := sorter{runBytes: runBytes}, rand.New(rand.NewPCG(1, 2))
		var want, got []client.Mutation
		for i := range 300 {
			columns := map[string]string{"n": fmt.Sprint(i), "empty": "", "long": strings.Repeat("\x00", random.IntN(400))}
			want = append(want, client.Mutation{Key: fmt.Sprint(random.IntN(100)), Columns: columns})
			r := record{key: want[i].Key, names: []string{"n", "empty", "long"}, values: []string{columns["n"], "", columns["long"]}}
			if err := s.add(encodeRow(r)); err != nil {
				t.Fatal(err)
			}
		}
		err := s.each(func(key, rest []byte) error { got = append(got, decodeRow(key, rest)); return nil })
		s.close()
		slices.SortStableFunc(want, func(a, b client.Mutation) int { return strings.Compare(a.Key, b.Key) })
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("runs of %d bytes: %v\n%s", runBytes, err, diff)
		}
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("sorting left %v", left)
	}
}
