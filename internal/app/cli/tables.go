package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

func dropCommand(p *program) *cobra.Command {
	var yes bool
	cmd := p.job(&cobra.Command{
		Use:     "drop TABLE --yes",
		Short:   "Remove a table and all its rows",
		Example: "  rootmeta drop orders --yes",
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		if err := region.CheckTable(args[0]); err != nil {
			return err
		}
		if !yes && !region.IsSystem(args[0]) { // The master has a better reason to give for those.
			return invalid("dropping %s deletes its rows for good; add --yes to go ahead", args[0])
		}
		err := admin.DropTable(ctx, args[0])
		return p.out.conclude(outcome("table", args[0], true), err, "dropped %s", args[0])
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "confirm that the rows are to be deleted")
	return cmd
}

type tableRecord struct {
	Table        string   `json:"table"`
	UID          string   `json:"uid"`
	Regions      uint64   `json:"regions"`
	DataVersion  uint64   `json:"data_version"`
	Group        string   `json:"group"`
	Kind         string   `json:"kind"`
	Families     []string `json:"families,omitempty"`
	Creating     bool     `json:"creating,omitempty"`
	MigratedAt   string   `json:"migrated_at,omitempty"`
	MigratedHash string   `json:"migrated_hash,omitempty"`
	settingsRecord
	*viewRecord
}

func tableRecordOf(info client.TableInfo) tableRecord {
	record := tableRecord{
		Table: info.Name, UID: info.UID, Regions: info.Regions, DataVersion: info.DataVersion, Group: info.Group, Kind: info.Kind,
		Families: info.Families, Creating: info.Creating, MigratedHash: info.MigratedHash,
	}
	if !info.MigratedAt.IsZero() {
		record.MigratedAt = timestamp(info.MigratedAt)
	}
	if info.View != nil {
		record.viewRecord = viewRecordOf(info)
	}
	return record
}

func (r tableRecord) state() string {
	switch {
	case r.Creating:
		return "being created"
	case r.viewRecord != nil:
		return r.viewRecord.state()
	default:
		return ""
	}
}

func tablesCommand(p *program) *cobra.Command {
	var all bool
	cmd := p.connected(&cobra.Command{
		Use:        "tables",
		Short:      "List the tables",
		Example:    "  rootmeta tables --all",
		SuggestFor: []string{"list", "ls"},
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		p.out.table("TABLE", "REGIONS", "DATA VERSION", "UID", "GROUP")
		return printEach(p.out, c.Admin().Tables(ctx, client.ListOptions{System: all, Count: true}), func(info client.TableInfo) {
			if info.View == nil {
				r := tableRecordOf(info)
				p.out.row(r, r.Table, number(r.Regions), number(r.DataVersion), r.UID, r.Group, r.state())
			}
		})
	})
	cmd.Flags().BoolVar(&all, "all", false, "list the system tables too")
	return cmd
}

func describeCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:   "describe TABLE",
		Short: "Show what the catalog says of a table or a view",
		Example: `  rootmeta describe shop:orders
  rootmeta describe -ROOT-`,
	}, func(ctx context.Context, c *client.Client, args []string) error {
		info, err := c.Admin().Describe(ctx, args[0])
		if err != nil {
			return err
		}
		r := tableRecordOf(info)
		if r.settingsRecord, err = readSettings(ctx, c, args[0]); err != nil {
			return err
		}
		fields := []field{
			{"table", r.Table}, {"uid", r.UID}, {"regions", number(r.Regions)}, {"data version", number(r.DataVersion)},
			{"migrated at", r.MigratedAt}, {"migrated hash", r.MigratedHash},
			{"kind", r.Kind}, {"group", r.Group}, {"families", strings.Join(r.Families, ", ")}, {"state", r.state()},
		}
		fields = append(fields, r.fields()...)
		if v := r.viewRecord; v != nil {
			fields = append(fields, field{"view of", v.Base}, field{"from", orStart(v.Start)}, field{"to", orEnd(v.End)})
		}
		return p.out.fields(r, fields...)
	})
}

func checkpointCommand(p *program) *cobra.Command {
	return p.job(&cobra.Command{
		Use:        "checkpoint TABLE",
		Short:      "Write an image of each written region now",
		Example:    "  rootmeta checkpoint orders",
		SuggestFor: []string{"flush"},
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		changed, err := admin.Checkpoint(ctx, args[0])
		return p.out.conclude(outcome("table", args[0], changed), err, either(changed, "checkpointed %s", "nothing has been written to %s since its last checkpoint"), args[0])
	})
}
