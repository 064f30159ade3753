package node

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestANodeAdvertisesOnlyWhatOthersCanReach(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ listen, advertise, want string }{
		{"127.0.0.1:0", "", "127.0.0.1:99"},
		{"[::1]:99", "", "[::1]:99"},
		{"0.0.0.0:99", "db1", "db1:99"},
		{":99", "db1:7", "db1:7"},
		{":0", "db1:0", "db1:99"},
		{":0", "::1", "[::1]:99"},
		{"0.0.0.0:99", "", refused},
		{":99", "", refused},
		{"127.0.0.1:99", "0.0.0.0:99", refused},
		{"127.0.0.1:99", "[::]", refused},
		{"127.0.0.1:99", "a:1,b:1", refused},
		{"127.0.0.1:99", "db1:http", refused},
		{"127.0.0.1:99", "db\x1b", refused},
		{"127.0.0.1", "", refused},
		{"127.0.0.1:70000", "", refused},
	} {
		b, err := parseBinding(c.listen, c.advertise)
		if c.want == refused && !errors.Is(err, region.ErrInvalid) || c.want != refused && (err != nil || b.advertised(99) != c.want) {
			t.Errorf("listen %q, advertise %q: got %q, %v; want %q", c.listen, c.advertise, b.advertised(99), err, c.want)
		}
	}
}
