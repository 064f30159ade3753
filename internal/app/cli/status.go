package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
)

type serverRecord struct {
	Role    string  `json:"role"`
	Server  string  `json:"server"`
	State   string  `json:"state"`
	Regions uint64  `json:"regions"`
	Version string  `json:"version"`
	HTTP    string  `json:"http"`
	Group   string  `json:"group"`
	Rate    rate    `json:"rate"`
	Trouble string  `json:"trouble,omitempty"`
	Zone    string  `json:"zone"`
	Weight  float64 `json:"weight"`
	Load    rate    `json:"load"`
}

func statusCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:        "status",
		Short:      "List the masters and region servers; needs no master",
		Example:    "  rootmeta status --cluster zk://zk1:2181/rootmeta",
		SuggestFor: []string{"servers"},
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		servers, err := c.Admin().Status(ctx)
		p.out.table("ROLE", "SERVER", "STATE", "REGIONS", "RATE", "VERSION", "GROUP", "HTTP", "ZONE", "WEIGHT")
		for i := 0; err == nil && i < len(servers); i++ {
			s := servers[i]
			r := serverRecord{s.Role, s.Server, s.State, s.Regions, s.Version, s.HTTP, s.Group, rateOf(s.Rate), s.Trouble, s.Zone, s.Weight, rateOf(s.Load)}
			serves := s.Role == "regionserver"
			err = p.out.row(r, r.Role, r.Server, r.State+either(r.Trouble != "", ", but "+r.Trouble, ""), either(serves, number(r.Regions), ""), either(serves, r.Rate.String(), ""), r.Version, r.Group, r.HTTP, r.Zone, either(r.Weight > 0, fmt.Sprint(r.Weight), ""))
		}
		return err
	})
}
