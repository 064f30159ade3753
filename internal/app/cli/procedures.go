package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
)

type procedureRecord struct {
	ID       string `json:"id"`
	Kind     string `json:"kind"`
	Table    string `json:"table"`
	Region   string `json:"region"`
	Step     string `json:"step"`
	Started  string `json:"started"`
	Progress uint64 `json:"progress"`
	Total    uint64 `json:"total"`
	Waiting  string `json:"waiting"`
	Reason   string `json:"reason"`
}

func proceduresCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:     "procedures",
		Short:   "List the changes that the master is making, and what holds them up",
		Example: "  rootmeta procedures",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		procedures, err := c.Admin().Procedures(ctx)
		if err == nil && len(procedures) == 0 {
			return p.out.sentence("no procedures are running")
		}
		p.out.table("ID", "KIND", "STARTED", "STEP", "PROGRESS", "TABLE", "REGION", "REASON", "WAITING")
		for i := 0; err == nil && i < len(procedures); i++ {
			d := procedures[i]
			r := procedureRecord{d.ID, d.Kind, d.Table, d.Region, d.Step, timestamp(d.Started), d.Done, d.Total, d.Waiting, d.Reason}
			progress := number(r.Progress) + either(r.Total > 0, "/"+number(r.Total), "")
			err = p.out.row(r, r.ID, r.Kind, r.Started, r.Step, progress, r.Table, r.Region, r.Reason, r.Waiting)
		}
		return err
	})
}
