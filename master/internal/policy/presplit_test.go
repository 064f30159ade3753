package policy

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestEvenSplitsAreHBases(t *testing.T) {
	type splits struct {
		Algorithm string   `json:"algorithm"`
		Regions   uint64   `json:"regions"`
		Keys      []string `json:"keys_hex"`
	}
	var published struct {
		Cases []splits `json:"split_points"`
	}
	if data, err := os.ReadFile("../../../../shared/data/hbase-values.json"); err == nil {
		if err := json.Unmarshal(data, &published); err != nil {
			t.Fatal(err)
		}
	}
	text := func(key string) string { return hex.EncodeToString([]byte(key)) }
	for _, c := range append(published.Cases,
		splits{"hex", 3, []string{text("55555555"), text("aaaaaaaa")}},
		splits{"decimal", 3, []string{text("33333333"), text("66666666")}},
		splits{"uniform", 2, []string{"8000000000000000"}},
	) {
		key, err := EvenSplits(c.Algorithm, c.Regions)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for i := range c.Regions - 1 {
			got = append(got, text(key(i+1)))
		}
		if !slices.Equal(got, c.Keys) {
			t.Errorf("%s into %d: got %v, want %v", c.Algorithm, c.Regions, got, c.Keys)
		}
	}
}

func TestEvenSplitsRefuseWhatIsOutOfRange(t *testing.T) {
	for algorithm, regions := range map[string]uint64{"hex": MaxNewRegions + 1, "decimal": 0, "octal": 2} {
		if _, err := EvenSplits(algorithm, regions); !errors.Is(err, region.ErrInvalid) {
			t.Errorf("%s into %d: got %v", algorithm, regions, err)
		}
	}
}
