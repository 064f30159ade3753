package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/show"
)

// reshaping completes a command that changes the region at TABLE KEY. Its sentences are formats
// for the table and the key.
func reshaping(p *program, cmd *cobra.Command, done, needless string,
	run func(ctx context.Context, admin *client.Admin, table, key string, rest []string) (client.Change, error),
) *cobra.Command {
	cmd.Long = cmd.Short + ". A key of .META. is written table,key."
	return p.job(cmd, func(ctx context.Context, admin *client.Admin, args []string) error {
		table := args[0]
		key, err := parseKey(table, args[1])
		if err != nil {
			return err
		}
		change, err := run(ctx, admin, table, key, args[2:])
		if err != nil {
			return err
		}
		record := struct {
			Table   string       `json:"table"`
			Key     string       `json:"key"`
			Changed bool         `json:"changed"`
			Routes  []show.Route `json:"routes"`
		}{table, showKey(table, key), change.Changed, []show.Route{}}
		for _, route := range change.Routes {
			record.Routes = append(record.Routes, show.RouteOf(route))
		}
		err = p.out.say(record, either(change.Changed, done, needless), table, orStart(record.Key))
		p.out.table(routeHeaders...)
		for _, route := range record.Routes {
			p.out.cells(routeCells(route)...)
		}
		return err
	})
}

func splitCommand(p *program) *cobra.Command {
	return reshaping(p, &cobra.Command{
		Use:   "split TABLE KEY",
		Short: "Start a new region at a key",
		Example: `  rootmeta split orders order-5000
  rootmeta split .META. orders,order-5000`,
	}, "split %s at %s", "%s already has a boundary at %s",
		func(ctx context.Context, admin *client.Admin, table, key string, _ []string) (client.Change, error) {
			return admin.Split(ctx, table, key)
		})
}

func mergeCommand(p *program) *cobra.Command {
	return reshaping(p, &cobra.Command{
		Use:     "merge TABLE KEY",
		Short:   "Join the two regions that meet at a key",
		Example: "  rootmeta merge orders order-5000",
	}, "merged %s at %s", "%s has no boundary at %s",
		func(ctx context.Context, admin *client.Admin, table, key string, _ []string) (client.Change, error) {
			return admin.Merge(ctx, table, key)
		})
}

func moveCommand(p *program) *cobra.Command {
	return reshaping(p, &cobra.Command{
		Use:     "move TABLE KEY SERVER",
		Short:   "Give the region that holds a key to another server",
		Example: "  rootmeta move orders order-5000 127.0.0.1:7610",
	}, "moved the region of %s that holds %s", "the region of %s that holds %s is already there",
		func(ctx context.Context, admin *client.Admin, table, key string, rest []string) (client.Change, error) {
			return admin.Move(ctx, table, key, rest[0])
		})
}

func drainCommand(p *program) *cobra.Command {
	return p.job(&cobra.Command{
		Use:     "drain SERVER",
		Short:   "Move every region off a server, until it restarts or is undrained",
		Example: "  rootmeta drain 127.0.0.1:7610",
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		changed, err := admin.Drain(ctx, args[0])
		return p.out.conclude(outcome("server", args[0], changed), err, either(changed, "drained %s", "%s is already drained"), args[0])
	})
}

func undrainCommand(p *program) *cobra.Command {
	return p.job(&cobra.Command{
		Use:     "undrain SERVER",
		Short:   "Let a drained server take regions again",
		Example: "  rootmeta undrain 127.0.0.1:7610",
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		changed, err := admin.Undrain(ctx, args[0])
		return p.out.conclude(outcome("server", args[0], changed), err, either(changed, "%s takes regions again", "%s was not drained"), args[0])
	})
}

func balanceCommand(p *program) *cobra.Command {
	var pause, resume, dryRun bool
	cmd := p.connected(&cobra.Command{
		Use:   "balance",
		Short: "Even out regions and load now, or pause the balancer",
		Long: `Even out regions and load now. From --pause until --resume, also across restarts, the master
moves, splits and merges nothing unasked; --pause returns once that is so. Failover goes on.`,
		Example: `  rootmeta balance
  rootmeta balance --dry-run
  rootmeta balance --pause`,
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		bar := p.newProgress("balance")
		defer bar.clear()
		admin := c.Admin().WithProgress(bar.show)
		run, action, done, needless := admin.Balance, "balance", "balanced the servers", "the servers are already balanced"
		switch {
		case dryRun && (pause || resume):
			return invalid("--dry-run goes with neither --pause nor --resume")
		case dryRun:
			return p.printPlan(ctx, c)
		case pause && resume:
			return invalid("give --pause or --resume, not both")
		case pause:
			run, action, done, needless = admin.PauseBalancer, "pause", "paused automatic moves, splits and merges", "the balancer is already paused"
		case resume:
			run, action, done, needless = admin.ResumeBalancer, "resume", "resumed automatic moves, splits and merges", "the balancer was not paused"
		}
		changed, err := run(ctx)
		return p.out.conclude(outcome("action", action, changed), err, "%s", either(changed, done, needless))
	})
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print each change that it would make, with the reason, and make none")
	cmd.Flags().BoolVar(&pause, "pause", false, "stop automatic moves, splits and merges")
	cmd.Flags().BoolVar(&resume, "resume", false, "start them again")
	return cmd
}
