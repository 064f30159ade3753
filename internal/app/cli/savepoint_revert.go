package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

type differenceRecord struct {
	Key    string `json:"key"`
	Change string `json:"change"`
}

type revertedRecord struct {
	Table   string `json:"table"`
	PutBack uint64 `json:"put_back"`
	Removed uint64 `json:"removed"`
	Changed bool   `json:"changed"`
	Warning string `json:"warning,omitempty"`
}

const halfATransfer = "a revert leaves messages, timers and tasks as they are, so it can undo one half of a transfer"

func revertSavepointCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revert DIR TABLE --yes",
		Short: "Put a range of a live table back as a savepoint has it",
		Long: `Put rows or objects back as they were saved, and remove those that came later, while the table goes
on serving. Each object gets its entries and its alarm back at once, in its turn. Messages, timers, tasks
and receipts stay as they are. Without --yes it lists what would change. If it is cut short, run it again.`,
		Example:    "  rootmeta savepoint revert backups/monday orders --from m --to p --yes",
		SuggestFor: []string{"rollback", "undo"},
	}
	var bounds rangeFlags
	bounds.add(cmd.Flags())
	yes := cmd.Flags().Bool("yes", false, "confirm that what was written there since is to be lost")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		table := catalog.Canonical(args[1])
		keys, err := bounds.parse(table)
		if err != nil {
			return err
		}
		s, err := savepoint.Open(ctx, args[0])
		if err != nil {
			return err
		}
		bar := p.newProgress("comparing rows")
		defer bar.clear()
		var progress func(client.Progress)
		if *yes { // Otherwise it would run into the listing.
			progress = bar.show
		}
		p.out.table("KEY", "CHANGE")
		plan, err := savepoint.PlanRevert(ctx, c, s, table, keys, func(d savepoint.Difference) error {
			if d.TooLarge || !*yes {
				r := differenceRecord{region.Escape(d.Key), either(d.TooLarge, "too large", either(d.Saved, "put back", "remove"))}
				p.out.row(r, r.Key, r.Change)
			}
			return p.out.err
		}, progress)
		if err == nil {
			err = plan.Check()
		}
		if err != nil {
			return err
		}
		if !*yes {
			if printReverted(p.out, table, plan, plan.Planned, false); plan.Planned == (savepoint.Tally{}) {
				return p.out.err
			}
			return misuse(cmd, "this would lose what was written to those keys since %s; add --yes", timestamp(s.Time))
		}
		bar.title = "reverting rows"
		detail := fmt.Sprintf("savepoint=%s from=%.80s to=%.80s", s.ID, region.Escape(keys.Start), region.Escape(keys.End))
		done, err := p.runAudited(ctx, c, plan, &wire.AuditEvent{Subject: table, Detail: detail}, bar.show)
		if bar.clear(); err == nil {
			printReverted(p.out, table, plan, done, true)
		}
		return err
	})
}

// runAudited runs a revert between its two events. The trail takes them only from an admin of the table.
func (p *program) runAudited(
	ctx context.Context, c *client.Client, plan *savepoint.Revert, event *wire.AuditEvent, progress func(client.Progress),
) (done savepoint.Tally, err error) {
	note := func(action string, outcome error) error {
		const patience = 5 * time.Second
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		event.Action, event.Outcome = action, audit.Outcome(outcome)
		_, err := session.CallMaster(ctx, c.Session(), "note a revert", wire.AdminClient.Note, event)
		if err != nil && !errors.Is(err, region.ErrDenied) {
			p.note("the audit trail may lack %q: %v", action, err)
			return nil // The trail never stops a change.
		}
		return err
	}
	if err := note(audit.BeginRevert, nil); err != nil {
		return done, err
	}
	done, err = plan.Run(ctx, progress)
	event.Detail += fmt.Sprintf(" put_back=%d removed=%d", done.PutBack, done.Removed)
	if unnoted := note(audit.Revert, err); err == nil {
		return done, unnoted
	}
	return done, fmt.Errorf("%w; a part may have been reverted, so run this again", err)
}

func printReverted(out *output, table string, plan *savepoint.Revert, tally savepoint.Tally, done bool) {
	differs := tally != savepoint.Tally{}
	r := revertedRecord{Table: table, PutBack: tally.PutBack, Removed: tally.Removed, Changed: done && differs}
	if plan.Messages {
		r.Warning = table + " sends or receives messages: " + halfATransfer
		out.sentence("%s", r.Warning)
	} else if plan.Objects && differs {
		out.sentence("if these objects have sent or received anything since: %s", halfATransfer)
	}
	out.encode(r)
	format := either(done, "put back %s and removed %d", "would put back %s and remove %d")
	out.sentence(format, counted(tally.PutBack, either(plan.Objects, "object", "row")), tally.Removed)
}
