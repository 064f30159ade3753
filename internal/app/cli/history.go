package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
)

type historyRecord struct {
	Time  string `json:"time"`
	Event string `json:"event"`
	routeRecord
	Reason  string   `json:"reason"`
	Parents []string `json:"parents,omitempty"`
}

func historyCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:     "history TABLE [KEY]",
		Short:   "List a table's latest changes of layout, or those that touched a key",
		Example: "  rootmeta history orders order-1042",
	}, func(ctx context.Context, c *client.Client, args []string) error {
		entries, err := readHistory(ctx, c.Admin(), args[0], args[1:])
		p.out.table("TIME", "EVENT", "SERVER", "EPOCH", "REGION", "REASON")
		for i := 0; err == nil && i < len(entries); i++ {
			e := entries[i]
			r := historyRecord{timestamp(e.Time), e.Event, routeRecordOf(e.Route), e.Reason, e.Parents}
			err = p.out.row(r, r.Time, r.Event, r.Server, number(r.Epoch), r.Region, r.Reason)
		}
		return err
	})
}

func readHistory(ctx context.Context, admin *client.Admin, table string, keys []string) ([]client.HistoryEntry, error) {
	if len(keys) == 0 {
		return admin.History(ctx, table)
	}
	key, err := parseKey(table, keys[0])
	if err != nil {
		return nil, err
	}
	return admin.KeyHistory(ctx, table, key)
}
