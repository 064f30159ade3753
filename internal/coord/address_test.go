package coord_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/region"
)

func TestSpellingsOfAnAddressAgree(t *testing.T) {
	for text, want := range map[string]string{
		"a:1":                     "zk://a:1/rootmeta",
		"zk://a:1/":               "zk://a:1/rootmeta",
		"zks://B:2, a:1,b:2/X/y/": "zk://a:1,b:2/X/y",
		"[::1]:2181/p":            "zk://[::1]:2181/p",
	} {
		if got, err := coord.ParseAddress(text); err != nil || got.String() != want || got.Secure != strings.HasPrefix(text, "zks") {
			t.Errorf("%s: got %+v, %v; want %s", text, got, err, want)
		}
	}
}

func TestABadAddressIsRefusedInOneSafeLine(t *testing.T) {
	for _, text := range []string{
		"", "a", ":1", "a:0", "a:65536", "a:x", "a:1,", "http://a:1", "a:1//b", "a:1/..", "a:1/zookeeper",
		"a:1/\x1b[2J", "a\n:1", "a:1/\U0001F418", strings.Repeat("a:1,", 2000) + "a:1",
	} {
		if _, err := coord.ParseAddress(text); !errors.Is(err, region.ErrInvalid) || strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("%.40q: got %q, want ErrInvalid", text, err)
		}
	}
}
