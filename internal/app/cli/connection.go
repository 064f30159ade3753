package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

const defaultAddress = "127.0.0.1:7600"

// A connection is the flags that say how to reach a cluster.
type connection struct {
	cluster string
	timeout time.Duration
	// A server shares these with the commands.
	caFile, tokenFile string
	insecure          bool
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.cluster, "cluster", defaultAddress, "the cluster's `ADDRESS`: some nodes, as HOST:PORT[,…], or ZooKeeper, as zk://HOST:PORT[,…]/PATH")
	flags.DurationVar(&c.timeout, "timeout", 30*time.Second, "how long to wait for each operation, or for a job to make progress")
	flags.StringVar(&c.caFile, "tls-ca", "", "use TLS, and trust the authorities in this PEM `FILE`")
	flags.StringVar(&c.tokenFile, "token-file", "", "the `FILE` that holds a user's token; for a server, the cluster's secrets, one a line")
	flags.BoolVar(&c.insecure, "insecure", false, "allow a token to go beyond loopback without TLS, and a server to listen there without TLS or --token-file")
}

func (c *connection) dial(ctx context.Context) (*client.Client, error) {
	if c.timeout <= 0 {
		return nil, invalid("--timeout is %v; it must be above zero", c.timeout)
	}
	tokens, err := c.tokens(nil)
	if err != nil {
		return nil, err
	}
	options := []client.Option{client.WithTimeout(c.timeout), client.WithDialOptions(grpc.WithPerRPCCredentials(tokens.Credentials(c.insecure)), rpc.Harmless{})}
	if c.caFile != "" {
		roots, err := rpc.LoadAuthorities(c.caFile)
		if err != nil {
			return nil, err
		}
		options = append(options, client.WithTLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}))
	}
	return client.Dial(ctx, c.cluster, options...)
}

func (c *connection) tokens(log *slog.Logger) (*rpc.Tokens, error) {
	if c.tokenFile == "" {
		return nil, nil
	}
	return rpc.LoadTokens(c.tokenFile, log)
}

// hangUp closes a client whose work is over, when a failure to do so changes nothing.
func hangUp(c *client.Client) { _ = c.Close() }

// An action is the work of a command that needs a cluster.
type action func(ctx context.Context, c *client.Client, args []string) error

// connected completes cmd: it takes the arguments that its Use line shows, and runs with a client.
func (p *program) connected(cmd *cobra.Command, run action) *cobra.Command {
	cmd.Args = asInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := p.connection.dial(cmd.Context())
		if err != nil {
			return err
		}
		defer hangUp(c)
		err = run(cmd.Context(), c, args)
		if errors.Is(err, region.ErrNoTable) {
			return suggestTable(cmd, args, c, err)
		}
		return err
	}
	return cmd
}

// job is connected for a command that may be long, and shows its progress on a terminal.
func (p *program) job(cmd *cobra.Command, run func(ctx context.Context, admin *client.Admin, args []string) error) *cobra.Command {
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		bar := p.newProgress(cmd.Name())
		defer bar.clear()
		return run(ctx, c.Admin().WithProgress(bar.show), args)
	})
}
