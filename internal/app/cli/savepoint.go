package cli

import (
	"context"
	"strings"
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

type savedTableRecord struct {
	ID          string              `json:"id"`
	Time        string              `json:"time"`
	Table       string              `json:"table"`
	UID         string              `json:"uid"`
	Group       string              `json:"group"`
	DataVersion uint64              `json:"data_version"`
	Regions     int                 `json:"regions"`
	Rows        uint64              `json:"rows"`
	Bytes       uint64              `json:"bytes"`
	Files       []string            `json:"files"`
	Mapping     []savedRegionRecord `json:"mapping"` // the regions that have rows
}

type savedRegionRecord struct {
	Start string   `json:"start"`
	End   string   `json:"end"`
	Rows  uint64   `json:"rows"`
	Files []string `json:"files"`
}

func savedTableRecordOf(m *savepoint.Metadata, t *savepoint.Table) savedTableRecord {
	size := t.Size()
	record := savedTableRecord{m.ID, timestamp(m.Time), t.Name, t.UID, t.Group, t.DataVersion, len(t.Regions), size.Rows, size.Bytes, []string{}, []savedRegionRecord{}}
	for i, r := range t.Regions {
		files := t.Paths(r)
		record.Files = append(record.Files, files...)
		if keys := t.Range(i); len(r.Chunks) > 0 {
			record.Mapping = append(record.Mapping, savedRegionRecord{region.Escape(keys.Start), region.Escape(keys.End), r.Size().Rows, files})
		}
	}
	return record
}

func inspectSavepointCommand(p *program) *cobra.Command {
	var verify bool
	cmd := &cobra.Command{
		Use:     "inspect DIR",
		Short:   "Show what a savepoint holds, and in which files; it needs no cluster",
		Example: "  rootmeta savepoint inspect backups/monday --verify",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := savepoint.Open(cmd.Context(), args[0])
			if err == nil && verify {
				bar := p.newProgress("verifying rows")
				err = s.Verify(cmd.Context(), bar.show)
				bar.clear()
			}
			if err == nil {
				printSavepoint(p.out, s.Metadata, verify)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&verify, "verify", false, "read every chunk, and check it")
	return cmd
}

func printSavepoint(out *output, m *savepoint.Metadata, verified bool) {
	out.sentence("savepoint %s of %s%s", m.ID, timestamp(m.Time), either(verified, "; every chunk is sound", ""))
	out.table("TABLE", "UID", "REGIONS", "ROWS", "FILES")
	for _, t := range m.Tables {
		r := savedTableRecordOf(m, &t)
		out.row(r, r.Table, r.UID, number(uint64(r.Regions)), number(r.Rows), number(uint64(len(r.Files))))
		for _, mapped := range r.Mapping {
			keys, rows := orStart(mapped.Start)+" to "+orEnd(mapped.End), number(mapped.Rows)
			for _, file := range mapped.Files {
				out.cells("", "", keys, rows, file)
				keys, rows = "", ""
			}
		}
	}
	for _, v := range m.Views {
		out.cells(v.Name, v.UID, "a view of "+v.Base)
	}
	for _, omitted := range m.Omitted {
		out.sentence("it left out %s: %s", omitted.Table, omitted.Reason)
	}
	if !m.Consistent {
		out.sentence("it is not consistent: two regions may be of different instants")
	}
}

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
	flags.StringArrayVar(&choices, "table", nil, "restore only `OLD[=NEW]`, a table or a view; NEW is a copy with a new uid; repeat it for more")
	flags.Uint64Var(&options.Regions, "regions", 0, "cut each table's rows into `N` even regions")
	flags.BoolVar(&users, "users", false, "restore the users even into a cluster that has or had some; with --table, only those with grants on it")
	flags.BoolVar(&options.UsersOnly, "users-only", false, "restore every user and grant as saved, even those dropped or revoked since, and no table")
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
	out.sentence(either(dryRun, "would restore", "restored")+" %s and %s", counted(uint64(len(plan.Tables)), "table"), counted(uint64(len(plan.Views)), "view"))
}
