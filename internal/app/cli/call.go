package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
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
  rootmeta call session s1 touch '{"ttl_ms":60000}' --idempotency-key login-1042
  rootmeta call counter pears get --watch`,
		SuggestFor: []string{"invoke"},
	}
	idempotencyKey := cmd.Flags().String("idempotency-key", "", "for a day, a call to this object with the same `TEXT` gets the first one's reply, and changes nothing")
	watch := cmd.Flags().Bool("watch", false, "for a query: print its reply again whenever that has changed, until interrupted")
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
		if *watch && *idempotencyKey != "" {
			return invalid("--watch is for a query, which takes no --idempotency-key")
		} else if *watch {
			return p.printReplies(key, c.Session().Table(args[0]).Watch(ctx, key, args[2], request.Argument))
		}
		response, err := c.Session().Table(args[0]).Call(ctx, key, request)
		if err != nil {
			return err
		}
		reply, err := method.Result(response)
		return p.out.conclude(show.Reply{Key: region.Escape(key), Reply: reply}, err, "%s", reply)
	})
}

// printReplies prints the states of a watch as they come, among them the query's own errors.
func (p *program) printReplies(key string, responses iter.Seq2[*wire.CallResponse, error]) error {
	for response, err := range responses {
		if err != nil {
			return err
		}
		if reply, own := method.Result(response); own != nil {
			err = p.out.say(show.ErrorOf(own), "error: %v", own)
		} else {
			err = p.out.say(show.Reply{Key: region.Escape(key), Reply: reply}, "%s", reply)
		}
		if err := cmp.Or(err, p.out.flush()); err != nil {
			return err
		}
	}
	return nil
}
