package coord_test

import (
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/region"
)

// The store records an address as it is shown, and compares later ones with that.
func FuzzAnAddressIsShownAsOneThatMeansTheSame(f *testing.F) {
	for _, text := range []string{"a:1", "zks://B:2, a:1,b:2/X/y/", "[::1]:2181/p", "a:1/\x1b"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := coord.ParseAddress(text[:min(len(text), 1000)])
		if err != nil {
			if !errors.Is(err, region.ErrInvalid) || strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Fatalf("the refusal is %q", err)
			}
			return
		}
		if again, err := coord.ParseAddress(address.String()); err != nil || again.String() != address.String() {
			t.Fatalf("%s came back as %s, %v", address, again, err)
		}
	})
}
