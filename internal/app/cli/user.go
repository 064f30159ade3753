package cli

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

type tokenRecord struct {
	User  string `json:"user"`
	Token string `json:"token"`
}

type userRecord struct {
	User   string   `json:"user"`
	Grants []string `json:"grants"`
}

type grantRecord struct {
	User    string `json:"user"`
	Right   string `json:"right"`
	Scope   string `json:"scope"`
	Changed bool   `json:"changed"`
}

func userCommand(p *program) *cobra.Command {
	return parentCommand("user", "Create, drop or list users, or replace a token", createUserCommand(p), rotateUserCommand(p), dropUserCommand(p), listUsersCommand(p))
}

func createUserCommand(p *program) *cobra.Command {
	return p.job(&cobra.Command{
		Use:     "create NAME",
		Short:   "Create a user, and print the token, once",
		Long:    "Create a user who has no grants, and print the token and nothing else. It cannot be had again.",
		Example: "  (umask 077; rootmeta user create billing > billing.token)",
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		token, err := admin.CreateUser(ctx, args[0])
		return p.out.conclude(tokenRecord{User: args[0], Token: token}, err, "%s", token)
	})
}

func rotateUserCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rotate NAME",
		Short:   "Give a user a new token, with the same grants, and print it once",
		Example: "  rootmeta user rotate billing --keep-old 1h",
	}
	keepOld := cmd.Flags().Duration("keep-old", 0, "how long the old token goes on working")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if *keepOld < 0 {
			return invalid("--keep-old is %v; it cannot be negative", *keepOld)
		}
		if err := region.CheckName("user", args[0]); err != nil {
			return err
		}
		token := catalog.NewToken(args[0])
		hash := catalog.HashToken(token)
		request := &wire.RotateUserRequest{RequestId: rand.Text(), User: args[0], TokenHash: hash[:], KeepOldMillis: uint64(keepOld.Milliseconds())}
		_, err := runJob(ctx, c, "rotate the token of "+args[0], wire.AdminClient.RotateUser, request)
		return p.out.conclude(tokenRecord{User: args[0], Token: token}, err, "%s", token)
	})
}

func dropUserCommand(p *program) *cobra.Command {
	return p.job(&cobra.Command{
		Use:     "drop NAME",
		Short:   "Remove a user, with the token and the grants",
		Example: "  rootmeta user drop billing",
	}, func(ctx context.Context, admin *client.Admin, args []string) error {
		err := admin.DropUser(ctx, args[0])
		return p.out.conclude(outcome("user", args[0], true), err, "dropped user %s", args[0])
	})
}

func listUsersCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:     "list",
		Short:   "List the users and their grants",
		Example: "  rootmeta user list",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		p.out.table("USER", "GRANTS")
		return printEach(p.out, c.Admin().Users(ctx), func(user client.User) {
			record := userRecord{User: user.Name, Grants: []string{}}
			for _, g := range user.Grants {
				record.Grants = append(record.Grants, g.Right+" "+g.Scope)
			}
			p.out.row(record, user.Name, strings.Join(record.Grants, ", "))
		})
	})
}

func grantCommand(p *program) *cobra.Command {
	return grantsCommand(p, &cobra.Command{
		Use:   "grant USER RIGHT SCOPE",
		Short: "Give a user read, write or admin on a scope, or serve on a group",
		Long: `Give a user a right. RIGHT is read, write or admin, each of which includes those before it, and
SCOPE names one table or view, 'DATABASE:*' or '*'. Or RIGHT is serve, and SCOPE a group that the user's
program may join. Or it is monitor, on '*': metrics, status and health, and no rows or keys.
A grant does not pass to another table, view or database that takes the name.`,
		Example: "  rootmeta grant billing write 'shop:*'\n  rootmeta grant indexer serve docs",
	}, (*client.Admin).Grant, "%s now has %s on %s", "%s already has %s on %s")
}

func revokeCommand(p *program) *cobra.Command {
	return grantsCommand(p, &cobra.Command{
		Use:     "revoke USER RIGHT SCOPE",
		Short:   "Take back one grant",
		Long:    "Take back one grant, within a few seconds. The user's other grants stay, even those that include this one.",
		Example: "  rootmeta revoke billing write 'shop:*'",
	}, (*client.Admin).Revoke, "%s no longer has the grant of %s on %s", "%s had no grant of %s on %s; `rootmeta user list` shows the grants")
}

// grantsCommand completes a command that edits grants. Its sentences take the user, the right and the scope.
func grantsCommand(p *program, cmd *cobra.Command, edit func(*client.Admin, context.Context, string, client.Grant) (bool, error), done, needless string) *cobra.Command {
	return p.job(cmd, func(ctx context.Context, admin *client.Admin, args []string) error {
		user, right, scope := args[0], args[1], args[2]
		changed, err := edit(admin, ctx, user, client.Grant{Right: right, Scope: scope})
		return p.out.conclude(grantRecord{user, right, scope, changed}, err, either(changed, done, needless), user, right, scope)
	})
}
