package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func runJob[Request any](ctx context.Context, c *client.Client, what string,
	method session.Method[wire.AdminClient, Request, wire.Job], request *Request) (changed bool, err error) {
	job, err := c.Session().RunJob(ctx, what, session.Bind(wire.NewAdminClient, method, request), nil)
	return job.GetChanged(), err
}

func pinRequest(table string, keys *rangeFlags) (*wire.PinRequest, error) {
	parsed, err := keys.parse(table)
	return &wire.PinRequest{RequestId: rand.Text(), Table: table, Range: rpc.WireRange(parsed)}, cmp.Or(region.CheckTable(table), err)
}

func pinCommand(p *program) *cobra.Command {
	var keys rangeFlags
	var zone string
	var alone bool
	cmd := p.connected(&cobra.Command{
		Use:   "pin TABLE [SERVER]",
		Short: "Keep a table, or some of its keys, on a server or in a zone",
		Long:  "Keep a table, or some of its keys, on a server or in a zone. A pin outlasts restarts, and gives way while its place has no live server.",
		Example: `  rootmeta pin orders 127.0.0.1:7610 --from acme --to acmf --alone
  rootmeta pin orders --zone eu-west-1a`,
	}, func(ctx context.Context, c *client.Client, args []string) error {
		request, err := pinRequest(args[0], &keys)
		if err != nil {
			return err
		}
		if (len(args) > 1) == (zone != "") {
			return invalid("give a SERVER or --zone, and not both")
		}
		request.Server, request.Zone, request.Alone = strings.ToValidUTF8(strings.Join(args[1:], ""), "?"), strings.ToValidUTF8(zone, "?"), alone
		changed, err := runJob(ctx, c, "pin "+args[0], wire.AdminClient.Pin, request)
		return p.out.conclude(outcome("table", args[0], changed), err, either(changed, "pinned %s", "%s is already pinned so"), args[0])
	})
	keys.add(cmd.Flags())
	cmd.Flags().StringVar(&zone, "zone", "", "keep it in this `ZONE`, in place of a server")
	cmd.Flags().BoolVar(&alone, "alone", false, "keep other regions off that place")
	return cmd
}

func unpinCommand(p *program) *cobra.Command {
	var keys rangeFlags
	cmd := p.connected(&cobra.Command{
		Use:     "unpin TABLE",
		Short:   "Remove a table's pins, or those that overlap some keys",
		Example: "  rootmeta unpin orders --from acme --to acmf",
	}, func(ctx context.Context, c *client.Client, args []string) error {
		request, err := pinRequest(args[0], &keys)
		if err != nil {
			return err
		}
		changed, err := runJob(ctx, c, "unpin "+args[0], wire.AdminClient.Unpin, request)
		return p.out.conclude(outcome("table", args[0], changed), err, either(changed, "unpinned %s", "%s has no such pin"), args[0])
	})
	keys.add(cmd.Flags())
	return cmd
}

type pinRecord struct {
	Table  string `json:"table"`
	Start  string `json:"start"`
	End    string `json:"end"`
	Server string `json:"server"`
	Zone   string `json:"zone"`
	Alone  bool   `json:"alone"`
}

func pinsCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{Use: "pins", Short: "List the pins", Example: "  rootmeta pins"}, func(ctx context.Context, c *client.Client, _ []string) error {
		reply, err := session.CallMaster(ctx, c.Session(), "list pins", wire.AdminClient.Pins, &wire.PinsRequest{})
		p.out.table("TABLE", "START", "END", "SERVER", "ZONE", "ALONE")
		for _, pin := range reply.GetPins() {
			keys := rpc.Range(pin.GetRange())
			r := pinRecord{pin.GetTable(), region.Escape(keys.Start), region.Escape(keys.End), pin.GetServer(), pin.GetZone(), pin.GetAlone()}
			p.out.row(r, r.Table, orStart(r.Start), orEnd(r.End), r.Server, r.Zone, either(r.Alone, "yes", ""))
		}
		return err
	})
}

type stepRecord struct {
	Kind    string `json:"kind"`
	Table   string `json:"table"`
	Key     string `json:"key"`
	Regions uint64 `json:"regions"`
	From    string `json:"from"`
	To      string `json:"to"`
	Load    rate   `json:"load"`
	Reason  string `json:"reason"`
}

func (p *program) printPlan(ctx context.Context, c *client.Client) error {
	reply, err := session.CallMaster(ctx, c.Session(), "plan", wire.AdminClient.Plan, &wire.PlanRequest{})
	if reply.GetPaused() {
		p.note("the balancer is paused; `rootmeta balance --resume` lets it go on")
	}
	p.out.table("KIND", "TABLE", "AT", "FROM", "TO", "LOAD", "REASON")
	for _, s := range reply.GetSteps() {
		r := stepRecord{s.GetKind(), s.GetTable(), showKey(s.GetTable(), string(s.GetKey())), max(s.GetRegions(), 1), s.GetFrom(), s.GetTo(), rateOf(s.GetLoad()), s.GetReason()}
		at := either(s.GetRegions() > 0, counted(r.Regions, "quiet region"), orStart(r.Key))
		p.out.row(r, r.Kind, r.Table, at, r.From, r.To, either(r.To != "", r.Load.String(), ""), r.Reason)
	}
	return err
}

// explainPlacement returns nothing if no master says at once: inspect has to work without one.
func explainPlacement(ctx context.Context, c *client.Client, table, key string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	reply, _ := session.CallMaster(ctx, c.Session(), "inspect "+table, wire.AdminClient.InspectRegion, &wire.KeyRequest{Table: table, Key: []byte(key)})
	return reply.GetPlacement()
}
