package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/store/location"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func savepointCommand(p *program) *cobra.Command {
	return parentCommand("savepoint", "Copy tables to a directory or S3, look at such a copy, restore it, or revert to it",
		createSavepointCommand(p), inspectSavepointCommand(p), restoreSavepointCommand(p), revertSavepointCommand(p),
		listSavepointsCommand(p), pruneSavepointsCommand(p))
}

func createSavepointCommand(p *program) *cobra.Command {
	var names []string
	var users, consistent, skipDamaged, salvage bool
	cmd := &cobra.Command{
		Use:   "create DIR",
		Short: "Copy tables and views out of the cluster, while writes go on",
		Long: `Copy every database, table and view to DIR, which is an empty or new directory on this machine,
or s3://BUCKET/PREFIX. The copy is as of one instant, and has every write that was acknowledged
before the command began. It has the users too, if you may read them.`,
		Example: "  rootmeta savepoint create backups/monday",
	}
	p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		contents, err := savepoint.Select(ctx, c, names)
		if err != nil {
			return err
		}
		contents.Users, contents.Consistent, contents.SkipDamaged, contents.Salvage = inclusion(cmd, users), consistent, skipDamaged, salvage
		to, err := location.Open(ctx, savepoint.Dir(args[0]))
		if err != nil {
			return err
		}
		bar := p.newProgress("saving rows")
		defer bar.clear()
		m, err := savepoint.Create(ctx, c, contents, to, bar.show)
		if noteSavepoint(ctx, c, args[0], m, err); err != nil {
			return err
		}
		if users && !m.WithUsers {
			p.note("left out the users, which only an admin of everything may read")
		}
		if m.Cluster == "" {
			p.note("left out any pins, as no master answered")
		}
		for _, omitted := range m.Omitted {
			p.out.sentence("left out %s: %s", omitted.Table, omitted.Reason)
		}
		record := struct {
			ID      string               `json:"id"`
			Time    string               `json:"time"`
			Dir     string               `json:"dir"`
			Tables  uint64               `json:"tables"`
			Views   uint64               `json:"views"`
			Rows    uint64               `json:"rows"`
			Users   int                  `json:"users,omitempty"`
			Omitted []savepoint.Omission `json:"omitted,omitempty"`
		}{m.ID, timestamp(m.Time), args[0], uint64(len(m.Tables)), uint64(len(m.Views)), 0, len(m.Users), m.Omitted}
		for _, t := range m.Tables {
			record.Rows += t.Size().Rows
		}
		return p.out.say(record, "saved %s, %s and %s to %s", counted(record.Tables, "table"), counted(record.Views, "view"), counted(record.Rows, "row"), args[0])
	})
	cmd.Flags().StringArrayVar(&names, "table", nil, "save only `TABLE`, or a view and what it rests on; repeat it for more")
	cmd.Flags().BoolVar(&users, "users", true, "save the users, their grants and the hashes of their tokens, if you may read them")
	cmd.Flags().BoolVar(&consistent, "consistent", true, "take all rows as of one instant, which pauses writes for a moment")
	cmd.Flags().BoolVar(&skipDamaged, "skip-damaged", false, "leave out a table that has a damaged region, rather than fail")
	cmd.Flags().BoolVar(&salvage, "salvage", false, "leave out just the damaged regions, and save the rest of their tables")
	return cmd
}

// inclusion tells a --users that was typed, which must be obeyed or refused, from the default.
func inclusion(cmd *cobra.Command, users bool) savepoint.Inclusion {
	switch {
	case !cmd.Flags().Changed("users"):
		return savepoint.IfFitting
	case users:
		return savepoint.Always
	}
	return savepoint.Never
}

// noteSavepoint tells the audit trail, if a master is there to hear it.
func noteSavepoint(ctx context.Context, c *client.Client, dir string, m *savepoint.Metadata, outcome error) {
	const patience = time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	event := &wire.AuditEvent{Action: audit.Savepoint, Subject: region.Escape(dir), Outcome: audit.Outcome(outcome)}
	if outcome == nil && m.EveryTable {
		event.Detail = audit.EveryTable
	}
	_, _ = session.CallMaster(ctx, c.Session(), "note a savepoint", wire.AdminClient.Note, event)
}
