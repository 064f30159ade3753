package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
)

type procedureRecord struct {
	client.Procedure
	Started string `json:"started"`
}

func proceduresCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:     "procedures",
		Short:   "List the changes that the master is making, and what holds them up",
		Example: "  rootmeta procedures",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		procedures, err := c.Admin().Procedures(ctx)
		if err == nil && len(procedures) == 0 {
			p.out.sentence("no procedures are running")
			return nil
		}
		p.out.table("ID", "KIND", "STARTED", "STEP", "PROGRESS", "TABLE", "REGION", "REASON", "WAITING")
		for _, d := range procedures {
			r := procedureRecord{d, timestamp(d.Started)}
			progress := number(r.Done) + either(r.Total > 0, "/"+number(r.Total), "")
			p.out.row(r, r.ID, r.Kind, r.Started, r.Step, progress, r.Table, r.Region, r.Reason, r.Waiting)
		}
		return err
	})
}
