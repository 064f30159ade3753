package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

var rowHeaders = []string{"KEY", "VERSION", "COLUMN", "VALUE"}

func getCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:   "get TABLE KEY",
		Short: "Show a row",
		Example: `  rootmeta get orders order-1042
  rootmeta get -ROOT- .META.,,1`,
	}, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := parseRowKey(args[0], args[1])
		if err != nil {
			return err
		}
		row, err := c.Table(args[0]).Get(ctx, key)
		if err != nil {
			return err
		}
		p.out.table(rowHeaders...)
		printRow(p.out, args[0], row)
		return nil
	})
}

func scanCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scan TABLE",
		Short: "List rows in order of key",
		Long:  "List rows in order of key. --reverse changes only the order: --from is still the lower bound.",
		Example: `  rootmeta scan orders --prefix order-10 --reverse --limit 5
  rootmeta scan .META. --prefix orders,`,
	}
	var bounds rangeFlags
	bounds.add(cmd.Flags())
	prefix := cmd.Flags().String("prefix", "", "only the keys that begin with `PREFIX`")
	limit := cmd.Flags().Int("limit", 0, "stop after `N` rows; 0 is no limit")
	reverse := cmd.Flags().Bool("reverse", false, "go from the high end down")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		keys, err := bounds.parse(args[0])
		if err != nil {
			return err
		}
		prefixed, err := parsePrefix(args[0], *prefix)
		if err != nil {
			return invalid("--prefix: %v", err)
		}
		var options []client.ScanOption
		if *limit < 0 {
			return invalid("--limit is %d; it cannot be negative", *limit)
		} else if *limit > 0 {
			options = append(options, client.Limit(*limit))
		}
		if *reverse {
			options = append(options, client.Reverse())
		}
		p.out.table(rowHeaders...)
		rows := c.Table(args[0]).Scan(ctx, keys.Intersect(prefixed), options...)
		return printEach(p.out, rows, func(row client.Row) { printRow(p.out, args[0], row) })
	})
}

// printRow prints one object, or a line for each column.
func printRow(out *output, table string, row client.Row) {
	if region.IsIndex(table) {
		// A row that holds no route is shown as it is stored.
		if route, err := meta.Decode(row.Key, maps.All(row.Columns)); err == nil {
			row.Columns[meta.ColumnRegionInfo] = showRegionInfo(route)
		}
	}
	key, version := showRowKey(table, row.Key), number(row.Version)
	if out.json || len(row.Columns) == 0 {
		out.row(show.RowOf(key, row.Version, row.Columns), key, version)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(row.Columns)) {
		out.cells(key, version, name, row.Columns[name])
		key, version = "", ""
	}
}

// showRegionInfo returns info:regioninfo as it is shown: the whole region, as text.
func showRegionInfo(r region.Route) string {
	info := fmt.Sprintf("{TABLE => '%s', STARTKEY => '%s', ENDKEY => '%s', ID => %d, UID => '%s'",
		r.Table, region.FormatKey(r.Table, r.Start), region.FormatKey(r.Table, r.End), r.ID, r.UID)
	if r.Group != "" {
		info += ", GROUP => '" + r.Group + "'"
	}
	return info + "}"
}
