package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

type findingRecord struct {
	Finding string `json:"finding"`
	Table   string `json:"table"`
	Region  string `json:"region"`
	Detail  string `json:"detail"`
	Changed bool   `json:"changed"`
}

func repairCommand(p *program) *cobra.Command {
	var yes, keepUsers bool
	var location string
	cmd := p.job(&cobra.Command{
		Use:   "repair TABLE KEY",
		Short: "Bring back the damaged region that holds a key",
		Long: `Bring back the damaged region that holds a key, from its last good image and journal or from a
savepoint. A region of -ROOT- or .META. is rebuilt from the servers and the store, and no table loses
a row. Without --yes it only says what would be lost. The old files are kept under damaged/ in the store.`,
		Example: `  rootmeta repair orders order-1042
  rootmeta repair orders order-1042 --savepoint /backups/monday --yes
  rootmeta repair .META. orders, --yes`,
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		table := args[0]
		key, err := parseKey(table, args[1])
		if err != nil {
			return err
		}
		var repair client.Repair
		switch {
		case keepUsers && (table != region.CatalogTable || !yes):
			return invalid("--keep-users is for %s, with --yes; without either flag, the plan names the users", region.CatalogTable)
		case location != "":
			repair, err = repairFromSavepoint(ctx, admin, table, key, location, yes)
		case keepUsers:
			repair, err = admin.RepairKeepingUsers(ctx, table, key)
		case yes:
			repair, err = admin.Repair(ctx, table, key)
		default:
			repair, err = admin.PlanRepair(ctx, table, key)
		}
		if err != nil {
			return err
		}
		p.out.table("FINDING", "REGION", "DETAIL")
		for _, f := range repair.Findings {
			p.out.row(findingRecord{f.Kind, table, f.Region, f.Detail, yes}, f.Kind, f.Region, f.Detail)
		}
		if !yes {
			return invalid("nothing was changed; add --yes to repair %s in this way", table)
		}
		p.out.sentence("repaired the region of %s that holds %s", table, orStart(showKey(table, key)))
		return nil
	})
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead, and accept the loss")
	cmd.Flags().BoolVar(&keepUsers, "keep-users", false, "keep the users of .CATALOG. whom a lost write may have dropped or changed")
	cmd.Flags().StringVar(&location, "savepoint", "", "take the region's rows from the savepoint in `DIR`, or at s3://BUCKET/PREFIX")
	return cmd
}

// repairFromSavepoint reads all that it needs of the savepoint before anything changes.
func repairFromSavepoint(ctx context.Context, admin *client.Admin, table, key, location string, yes bool) (client.Repair, error) {
	if region.IsSystem(table) {
		return client.Repair{}, invalid("no savepoint holds %s, which is a system table; leave out --savepoint", table)
	}
	saved, err := savepoint.Open(ctx, location)
	if err != nil {
		return client.Repair{}, err
	}
	repair, err := admin.PlanRepair(ctx, table, key)
	if err != nil {
		return repair, err
	}
	i := slices.IndexFunc(saved.Tables, func(t savepoint.Table) bool { return t.UID == repair.UID })
	if i < 0 {
		return repair, invalid("the savepoint %s has no table with the uid of %s, %s; `rootmeta savepoint inspect` lists its tables", region.Escape(location), table, repair.UID)
	}
	if err := saved.CheckWhole(&saved.Tables[i], repair.Range); err != nil {
		return repair, fmt.Errorf("%w; use an earlier savepoint, or leave out --savepoint", err)
	}
	rows := savedRows(ctx, saved, &saved.Tables[i], repair.Range)
	count, held, err := countSaved(ctx, saved, &saved.Tables[i], repair.Range)
	if err != nil {
		return repair, err
	}
	if yes {
		if repair, err = admin.RepairFrom(ctx, table, key, client.Backup{UID: repair.UID, Range: repair.Range, Rows: rows}); err != nil {
			return repair, err
		}
	}
	// The master does not know the savepoint's time.
	name, at := repair.Findings[0].Region, timestamp(saved.Time)
	of := func(kind string) []client.Finding {
		return slices.DeleteFunc(slices.Clone(repair.Findings), func(f client.Finding) bool { return f.Kind != kind })
	}
	outcome := []client.Finding{
		{Kind: "kept", Region: name, Detail: fmt.Sprintf("%s, as the savepoint of %s has them", counted(count, "row"), at)},
		{Kind: "lost", Region: name, Detail: "every write since " + at},
	}
	if held > 0 {
		outcome = append(outcome, client.Finding{Kind: "held", Region: name, Detail: heldMessages(held, table)})
	}
	repair.Findings = slices.Concat(of("damaged"), outcome, of("evidence"))
	return repair, nil
}

// countSaved returns how many rows a repair takes from a savepoint, and how many messages among them it holds.
func countSaved(ctx context.Context, saved *savepoint.Savepoint, table *savepoint.Table, keys region.Range) (count, held uint64, err error) {
	err = saved.Scan(ctx, table, keys, func(rows []*wire.Row) (err error) {
		var some uint64
		if objectrow.Holds(table.UID) {
			rows, some, err = method.HoldRows(rows, table.Name, table.Name)
		}
		count, held = count+uint64(len(rows)), held+some
		return err
	})
	return count, held, err
}

func savedRows(ctx context.Context, saved *savepoint.Savepoint, table *savepoint.Table, keys region.Range) iter.Seq2[client.Row, error] {
	return func(yield func(client.Row, error) bool) {
		enough := errors.New("the reader has stopped")
		err := saved.Scan(ctx, table, keys, func(rows []*wire.Row) error {
			for _, m := range rows {
				row := client.Row{Key: string(m.GetKey()), Version: m.GetVersion(), Columns: rpc.Columns(m.GetColumns())}
				if !yield(row, nil) {
					return enough
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, enough) {
			yield(client.Row{}, err)
		}
	}
}
