package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
)

func restoreSavepointCommand(p *program) *cobra.Command {
	var options savepoint.Options
	var choices []string
	var users, dryRun bool
	cmd := &cobra.Command{
		Use:   "restore DIR",
		Short: "Make a savepoint's tables and views again, in this cluster",
		Long: `Restore the databases, tables and views of a savepoint, with their uids, data versions and row
versions. Every name and chunk is checked first. A table appears whole or not at all, and an existing
one is never overwritten. A whole restore into a cluster that has no users brings the saved ones.`,
		Example: "  rootmeta savepoint restore backups/monday --table orders=orders_monday --regions 16",
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&choices, "table", nil,
		"restore only `OLD[=NEW]`, a table or a view; NEW is a copy with a new uid; repeat it for more")
	flags.Uint64Var(&options.Regions, "regions", 0, "cut each table's rows into `N` even regions")
	flags.BoolVar(&users, "users", false,
		"restore the users even into a cluster that has or had some; with --table, only those with grants on it")
	flags.BoolVar(&options.UsersOnly, "users-only", false,
		"restore every user and grant as saved, even those dropped or revoked since, and no table")
	flags.BoolVar(&dryRun, "dry-run", false, "check everything, show what would be restored, and change nothing")

	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if flags.Changed("regions") && options.Regions == 0 {
			return invalid("--regions is 0; a table has at least one")
		}
		if options.UsersOnly && (len(choices) > 0 || inclusion(cmd, users) == savepoint.Never) {
			return invalid("--users-only goes with neither --table nor --users=false")
		}
		for _, text := range choices {
			name, as, renamed := strings.Cut(text, "=")
			if name == "" || renamed && as == "" {
				return invalid("bad --table %.64q; give OLD or OLD=NEW", text)
			}
			options.Choices = append(options.Choices, savepoint.Choice{Name: name, As: as})
		}
		options.Users = inclusion(cmd, users)
		s, err := savepoint.Open(ctx, args[0])
		if err != nil {
			return err
		}
		bar := p.newProgress("verifying rows")
		defer bar.clear()
		plan, err := savepoint.Prepare(ctx, c, s, options, bar.show)
		if err == nil && !dryRun {
			bar.title = "restoring rows"
			err = plan.Restore(ctx, bar.show)
		}
		if err != nil {
			return err
		}
		for _, what := range plan.LeftOut {
			p.note("%s %s", either(dryRun, "would leave out", "left out"), what)
		}
		printRestored(p.out, plan, dryRun)
		return nil
	})
}

type restoredRecord struct {
	Table   string `json:"table"`
	UID     string `json:"uid,omitempty"` // A copy has none until it is made.
	From    string `json:"from"`
	FromUID string `json:"from_uid"`
	Base    string `json:"base,omitempty"`
	Regions uint64 `json:"regions"`
	Rows    uint64 `json:"rows"`
	Held    uint64 `json:"held_messages,omitempty"`
	Changed bool   `json:"changed"`
}

type restoredUserRecord struct {
	User    string   `json:"user"`
	New     bool     `json:"new"`
	Grants  []string `json:"grants"`
	Changed bool     `json:"changed"`
}

func heldMessages(count uint64, table string) string {
	return counted(count, "pending message") + " as failed, which may have taken effect since; see `rootmeta messages " + table + " --failed`"
}

func printRestored(out *output, plan *savepoint.Plan, dryRun bool) {
	var records []restoredRecord
	for _, t := range plan.Tables {
		from, fromUID := t.Original()
		records = append(records, restoredRecord{t.Name, t.UID, from, fromUID, "", t.Regions(), t.Rows, t.Held, !dryRun})
	}
	for _, v := range plan.Views {
		records = append(records, restoredRecord{v.To.Name, v.To.UID, v.From.Name, v.From.UID, v.To.Base, 0, 0, 0, !dryRun && !v.Present})
	}
	out.table("TABLE", "UID", "FROM", "HOLDS")
	for _, r := range records {
		if dryRun && r.UID != r.FromUID {
			r.UID = ""
		}
		holds := either(r.Base == "", counted(r.Rows, "row")+" in "+counted(r.Regions, "region"), "a view of "+r.Base)
		out.row(r, r.Table, either(r.UID == "", "(new)", r.UID), r.From, holds)
	}
	for _, t := range plan.Tables {
		if t.Held > 0 {
			out.sentence("%s %s", either(dryRun, "would hold", "held"), heldMessages(t.Held, t.Name))
		}
	}
	for _, u := range plan.Users {
		r := restoredUserRecord{u.Name, u.New, []string{}, !dryRun}
		for _, g := range u.Grants {
			r.Grants = append(r.Grants, g.String())
		}
		out.encode(r)
		out.sentence("user %s: %s, with the grants [%s]", r.User, either(r.New, "the saved token", "as it is"), strings.Join(r.Grants, ", "))
	}
	out.sentence(either(dryRun, "would restore", "restored")+" %s and %s",
		counted(uint64(len(plan.Tables)), "table"), counted(uint64(len(plan.Views)), "view"))
}
