package cli

import (
	"context"
	"encoding/json"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func callCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call TABLE KEY METHOD [JSON]",
		Short: "Run a method of an object",
		Long:  "Run a method of an object, and print its reply. Put -- before an argument that is a negative number.",
		Example: `  rootmeta call counter pears add 2
  rootmeta call session s1 touch '{"ttl_ms":60000}' --idempotency-key login-1042`,
		SuggestFor: []string{"invoke"},
	}
	idempotencyKey := cmd.Flags().String("idempotency-key", "", "for a day, a call to this object with the same `TEXT` gets the first one's reply, and changes nothing")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := parseKey(args[0], args[1])
		if err != nil {
			return err
		}
		request := &wire.CallRequest{Method: args[2], IdempotencyKey: []byte(*idempotencyKey)}
		if len(args) > 3 {
			if request.Argument = []byte(args[3]); !json.Valid(request.Argument) || !utf8.Valid(request.Argument) {
				return invalid(`the argument %.48q is not JSON; a string needs its own quotes, as in '"text"'`, args[3])
			}
		}
		if cmd.Flags().Changed("idempotency-key") && *idempotencyKey == "" {
			return invalid("--idempotency-key is empty")
		}
		if err := method.CheckCall(key, args[2], *idempotencyKey, request.Argument); err != nil {
			return err
		}
		response, err := c.Session().Table(args[0]).Call(ctx, key, request)
		if err != nil {
			return err
		}
		reply, err := method.Result(response)
		return p.out.conclude(show.Reply{Key: region.Escape(key), Reply: reply}, err, "%s", reply)
	})
}
