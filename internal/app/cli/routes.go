package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/region"
)

var routeHeaders = []string{"START", "END", "SERVER", "EPOCH", "REGION"}

func routeCells(r show.Route) []string {
	server := r.Server
	if server == "" && r.Group != "" {
		server = "(waiting for group " + r.Group + ")"
	}
	return []string{orStart(r.Start), orEnd(r.End), cmp.Or(server, "(waiting)"), number(r.Epoch), r.Region}
}

type loadRecord struct {
	show.Route
	Bytes uint64 `json:"bytes"`
	Rows  uint64 `json:"rows"`
	Rate  rate   `json:"rate"`
	Error string `json:"error,omitempty"`
}

func loadRecordOf(load client.Load) loadRecord {
	record := loadRecord{Route: show.RouteOf(load.Route), Bytes: load.Bytes, Rows: load.Rows, Rate: rateOf(load.Rate)}
	if load.Err != nil {
		record.Error = load.Err.Error()
	}
	return record
}

func routesCommand(p *program) *cobra.Command {
	var bounds rangeFlags
	var watch, stats bool
	cmd := p.connected(&cobra.Command{
		Use:   "routes TABLE",
		Short: "List a table's regions and their servers",
		Example: `  rootmeta routes orders --from a --to m --stats
  rootmeta routes .META. --watch`,
		SuggestFor: []string{"regions"},
	}, func(ctx context.Context, c *client.Client, args []string) error {
		keys, err := bounds.parse(args[0])
		switch {
		case err != nil:
			return err
		case watch && stats:
			return invalid("give --watch or --stats, not both")
		case watch:
			return watchRoutes(ctx, p.out, c, args[0], keys)
		case stats:
			return listLoads(ctx, p.out, c, args[0], keys)
		}
		p.out.table(routeHeaders...)
		return printEach(p.out, c.Table(args[0]).Routes(ctx, keys), func(route region.Route) {
			record := show.RouteOf(route)
			p.out.row(record, routeCells(record)...)
		})
	})
	bounds.add(cmd.Flags())
	cmd.Flags().BoolVar(&watch, "watch", false, "after the listing, print each change as it happens")
	cmd.Flags().BoolVar(&stats, "stats", false, "add each region's size, rows and requests a second")
	return cmd
}

func listLoads(ctx context.Context, out *output, c *client.Client, table string, keys region.Range) error {
	const beforeRegion = 4
	out.table(slices.Insert(slices.Clone(routeHeaders), beforeRegion, "SIZE", "ROWS", "RATE")...)
	return printEach(out, c.Admin().Loads(ctx, table, keys), func(load client.Load) {
		r := loadRecordOf(load)
		figures := []string{byteSize(r.Bytes).String(), number(r.Rows), r.Rate.String()}
		if load.Err != nil {
			figures = []string{"?", "?", "?"}
		}
		out.row(r, append(slices.Insert(routeCells(r.Route), beforeRegion, figures...), r.Error)...)
	})
}

func watchRoutes(ctx context.Context, out *output, c *client.Client, table string, keys region.Range) error {
	out.table(append([]string{"EVENT"}, routeHeaders...)...)
	listing := true
	return printEach(out, c.Table(table).Watch(ctx, keys), func(event client.Event) {
		printEvent(out, table, event)
		if event.Kind != client.EventRoute {
			listing = event.Kind == client.EventReset
		}
		if !listing || event.Kind == client.EventReset {
			out.err = out.flush()
		}
	})
}

func printEvent(out *output, table string, event client.Event) {
	kind := event.Kind.String()
	if event.Kind != client.EventRoute {
		out.row(map[string]string{"event": kind, "table": table}, kind)
		return
	}
	record := struct {
		Event string `json:"event"`
		show.Route
	}{kind, show.RouteOf(event.Route)}
	out.row(record, append([]string{kind}, routeCells(record.Route)...)...)
}
