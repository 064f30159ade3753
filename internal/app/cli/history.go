package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const followEvery = 500 * time.Millisecond

type historyRecord struct {
	Time  string `json:"time"`
	Event string `json:"event"`
	show.Route
	Previous string   `json:"previous,omitempty"`
	Reason   string   `json:"reason"`
	Parents  []string `json:"parents,omitempty"`
}

func historyCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history TABLE [KEY]",
		Short:   "List a table's latest changes of layout, or those that touched a key",
		Example: "  rootmeta history orders order-1042\n  rootmeta history orders --since 10m --follow",
	}
	since := addSince(cmd.Flags())
	follow := cmd.Flags().Bool("follow", false, "go on to print each change as it happens")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		request := &wire.HistoryRequest{Table: args[0]}
		if err := region.CheckTable(args[0]); err != nil {
			return err
		}
		if len(args) > 1 {
			key, err := parseKey(args[0], args[1])
			if err != nil {
				return err
			}
			request.Key = append([]byte{}, key...)
		}
		p.out.table("TIME", "EVENT", "SERVER", "PREVIOUS", "EPOCH", "REGION", "REASON")
		for earliest := since.UnixMilli(); ; {
			reply, err := session.CallMaster(ctx, c.Session(), "read the history of "+args[0], wire.AdminClient.History, request)
			printHistory(p.out, reply.GetEvents(), earliest)
			if err != nil || !*follow {
				return err
			}
			request.Cursor = reply.GetCursor()
			if err := cmp.Or(p.out.flush(), wait.Sleep(ctx, followEvery)); err != nil {
				return err
			}
		}
	})
}

func printHistory(out *output, events []*wire.Event, earliestMillis int64) {
	for _, e := range events {
		if e.GetTime() < earliestMillis {
			continue
		}
		r := historyRecord{timestamp(time.UnixMilli(e.GetTime())), e.GetEvent(), show.RouteOf(rpc.Route(e.GetRoute())), e.GetPrevious(), e.GetReason(), e.GetParents()}
		out.row(r, r.Time, r.Event, r.Server, r.Previous, number(r.Epoch), r.Region, r.Reason)
	}
}

// A moment is a flag that takes a time, or how long ago that was.
type moment struct{ time.Time }

func addSince(flags *pflag.FlagSet) *moment {
	m := &moment{}
	flags.Var(m, "since", "only from `TIME` on: as 2026-01-31T09:00:00Z or 2026-01-31 (UTC), or as 15m for so long ago")
	return m
}

func (m *moment) Set(text string) (err error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		m.Time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if m.Time, err = time.Parse(layout, text); err == nil {
			return nil
		}
	}
	return errors.New("give a time such as 2026-01-31T09:00:00Z, a date, or an age such as 15m")
}

func (m *moment) String() string { return either(m.IsZero(), "", timestamp(m.Time)) }
func (*moment) Type() string     { return "time" }
