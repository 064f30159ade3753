package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const commitIntervalUsage = "write a region's journal at most once in this time, which slows writes and makes them cheaper on S3"

func setCommand(p *program) *cobra.Command {
	var splitBytes byteSize
	var splitRate, maxRate float64
	var protect bool
	cmd := &cobra.Command{
		Use:   "set TABLE",
		Short: "Give a table settings of its own",
		Long:  "Give a table settings of its own; `describe` shows them. Those that are not named stay as they are, and 0 goes back to the cluster's.",
		Example: `  rootmeta set orders --split-size 256MiB --split-rate 500
  rootmeta set orders --protect`,
	}
	flags := cmd.Flags()
	flags.Var(orZero{&splitBytes}, "split-size", "split a region that holds more than this")
	flags.Float64Var(&splitRate, "split-rate", 0, "split a region that takes more than `N` requests a second")
	flags.Float64Var(&maxRate, "max-rate", 0, "serve at most `N` requests a second, shared among the servers by their numbers of regions")
	interval := flags.Duration("commit-interval", 0, commitIntervalUsage)
	flags.BoolVar(&protect, "protect", false, "refuse to drop the table; --protect=false allows that again")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if err := catalog.CheckCommitInterval(*interval); err != nil {
			return err
		}
		settings := &wire.TableSettings{
			SplitBytes: ifGiven(flags, "split-size", uint64(splitBytes)), SplitRate: ifGiven(flags, "split-rate", splitRate), Protect: ifGiven(flags, "protect", protect),
			MaxRate: ifGiven(flags, "max-rate", maxRate), CommitIntervalMillis: ifGiven(flags, "commit-interval", uint32(interval.Milliseconds())),
		}
		if proto.Size(settings) == 0 {
			return misuse(cmd, "name a setting to change")
		}
		if err := cmp.Or(region.CheckTable(args[0]), catalog.CheckSettings(settings)); err != nil {
			return err
		}
		changed, err := runJob(ctx, c, "set "+args[0], wire.AdminClient.Set, &wire.SetRequest{RequestId: rand.Text(), Table: args[0], Settings: settings})
		return p.out.conclude(outcome("table", args[0], changed), err, either(changed, "changed the settings of %s", "%s already has those settings"), args[0])
	})
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value T) *T {
	if flags.Changed(name) {
		return &value
	}
	return nil
}

// orZero is a size that may also be 0.
type orZero struct{ *byteSize }

func (s orZero) Set(text string) error {
	if *s.byteSize = 0; text == "0" {
		return nil
	}
	return s.byteSize.Set(text)
}

type settingsRecord struct {
	SplitSize            uint64  `json:"split_size,omitempty"`
	SplitRate            float64 `json:"split_rate,omitempty"`
	MaxRate              float64 `json:"max_rate,omitempty"`
	Protect              bool    `json:"protect,omitempty"`
	CommitIntervalMillis uint32  `json:"commit_interval_ms,omitempty"`
}

func readSettings(ctx context.Context, c *client.Client, table string) (settingsRecord, error) {
	info, err := session.ReadGateway(ctx, c.Session(), "describe "+table, wire.GatewayClient.Describe, &wire.DescribeRequest{Table: table, Settings: true})
	s := info.GetSettings()
	return settingsRecord{s.GetSplitBytes(), s.GetSplitRate(), s.GetMaxRate(), s.GetProtect(), s.GetCommitIntervalMillis()}, err
}

func (r settingsRecord) fields() []field {
	return []field{
		{"split size", either(r.SplitSize > 0, byteSize(r.SplitSize).String(), "")}, {"split rate", either(r.SplitRate > 0, rateOf(r.SplitRate).String(), "")},
		{"max rate", either(r.MaxRate > 0, rateOf(r.MaxRate).String(), "")}, {"protected", either(r.Protect, "yes", "")},
		{"commit interval", either(r.CommitIntervalMillis > 0, fmt.Sprint(r.CommitIntervalMillis, "ms"), "")},
	}
}
