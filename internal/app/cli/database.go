package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
)

func databaseCommand(p *program) *cobra.Command {
	command := func(verb, past, short string, run func(*client.Admin, context.Context, string) error) *cobra.Command {
		return p.job(&cobra.Command{Use: verb + " NAME", Short: short, Example: "  rootmeta database " + verb + " shop"},
			func(ctx context.Context, admin *client.Admin, args []string) error {
				err := run(admin, ctx, args[0])
				return p.out.conclude(outcome("database", args[0], true), err, "%s database %s", past, args[0])
			})
	}
	return parentCommand("database", "Create or drop a database",
		command("create", "created", "Create a database, for tables named NAME:table", (*client.Admin).CreateDatabase),
		command("drop", "dropped", "Remove a database that is empty", (*client.Admin).DropDatabase))
}
