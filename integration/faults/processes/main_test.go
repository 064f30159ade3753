package processes

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/region"
)

var binary string

func TestMain(m *testing.M) {
	var remove func()
	binary, remove = fleet.BuildOnce(fleet.Build)
	defer remove()
	m.Run()
}

func newFleet(t *testing.T, zk *fixture.Ensemble) *fleet.Fleet {
	return &fleet.Fleet{T: t, Binary: binary, ZK: zk.Address() + "/test", Store: t.TempDir(), Flags: []string{"--session-timeout", "2s"}}
}

var must = harness.Must

// fill creates a table of six regions with a row in each.
func fill(t *testing.T, c *client.Client) {
	t.Helper()
	must(t, c.Admin().CreateTable(t.Context(), "t", client.TableSpec{SplitKeys: []string{"1", "2", "3", "4", "5"}}))
	write(t, c, "first")
}

func write(t *testing.T, c *client.Client, value string) {
	t.Helper()
	for i := range 6 {
		_, err := c.Table("t").Put(t.Context(), fmt.Sprint(i), map[string]string{"v": value})
		must(t, err)
	}
}

func expectRows(t *testing.T, c *client.Client, value string) {
	t.Helper()
	var got []string
	for row, err := range c.Table("t").Scan(t.Context(), region.Range{}) {
		must(t, err)
		got = append(got, row.Columns["v"])
	}
	if want := slices.Repeat([]string{value}, 6); !slices.Equal(got, want) {
		t.Fatalf("rows: got %v, want %v", got, want)
	}
}

func expectSound(t *testing.T, c *client.Client) {
	t.Helper()
	if faults, err := c.Admin().Check(t.Context()); err != nil || len(faults) > 0 {
		t.Fatalf("check: %v, %+v", err, faults)
	}
}

// inRole returns the servers that are up in a role.
func inRole(t *testing.T, c *client.Client, role string) (addresses []string) {
	t.Helper()
	servers, err := c.Admin().Status(t.Context())
	must(t, err)
	for _, s := range servers {
		if s.Role == role && s.State == "up" {
			addresses = append(addresses, s.Server)
		}
	}
	return addresses
}
