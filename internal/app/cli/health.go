package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func healthCommand(p *program) *cobra.Command {
	const askEvery = 200 * time.Millisecond
	cmd := &cobra.Command{
		Use:     "health",
		Short:   "Exit 0 if there is a master and every region is served, or else 1, and say why",
		Long:    "Exit 0 if there is a master and every region is served, or else 1, and say why.\nA region counts as damaged once a request or `check` has met the damage; `check` reads them all.",
		Example: "  rootmeta health --wait --timeout 5m",
	}
	await := cmd.Flags().Bool("wait", false, "wait for that, for up to --timeout")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		for giveUp := time.Now().Add(p.connection.timeout); ; {
			problems, err := c.Session().Problems(ctx)
			if err != nil {
				return err
			}
			if len(problems) > 0 && *await && time.Now().Before(giveUp) && wait.Sleep(ctx, askEvery) == nil {
				continue
			}
			record := struct {
				Healthy  bool     `json:"healthy"`
				Problems []string `json:"problems"`
			}{len(problems) == 0, append([]string{}, problems...)}
			if err := p.out.say(record, "%s", either(record.Healthy, "healthy", "not healthy")); err != nil || record.Healthy {
				return err
			}
			return &region.Error{Kind: errFaults, Message: strings.Join(problems, "; ")}
		}
	})
}

func topCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "top",
		Short:   "List the busiest regions, of the few that each server reports",
		Example: "  rootmeta top --limit 5",
	}
	limit := cmd.Flags().Uint("limit", 20, "list at most `N`; 0 is no limit")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		reply, err := session.CallMaster(ctx, c.Session(), "list the busiest regions", wire.AdminClient.Top, &wire.TopRequest{})
		p.out.table("RATE", "SIZE", "TABLE", "START", "END", "SERVER")
		for i, load := range reply.GetLoads() {
			if *limit == 0 || uint(i) < *limit {
				r := loadRecord{Route: show.RouteOf(rpc.Route(load.GetRoute())), Bytes: load.GetBytes(), Rows: load.GetRows(), Rate: rateOf(load.GetRate())}
				p.out.row(r, r.Rate.String(), byteSize(r.Bytes).String(), r.Table, orStart(r.Start), orEnd(r.End), r.Server)
			}
		}
		return err
	})
}
