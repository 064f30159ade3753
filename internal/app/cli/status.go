package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
)

func statusCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:        "status",
		Short:      "List the masters and region servers; needs no master",
		Example:    "  rootmeta status --cluster zk://zk1:2181/rootmeta",
		SuggestFor: []string{"servers"},
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		servers, err := c.Admin().Status(ctx)
		p.out.table("ROLE", "SERVER", "STATE", "REGIONS", "RATE", "VERSION", "GROUP", "HTTP", "ZONE", "WEIGHT", "BUILD")
		for _, s := range servers {
			s.Rate, s.Load = float64(rateOf(s.Rate)), float64(rateOf(s.Load))
			serves := s.Role == "regionserver"
			p.out.row(s, s.Role, s.Server, s.State+either(s.Trouble != "", ", but "+s.Trouble, ""),
				either(serves, number(s.Regions), ""), either(serves, rate(s.Rate).String(), ""),
				s.Version, s.Group, s.HTTP, s.Zone, either(s.Weight > 0, fmt.Sprint(s.Weight), ""), s.Build)
		}
		return err
	})
}
