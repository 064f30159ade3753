package cli

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/region"
)

// addCondition gives cmd --if-version, and returns what that comes to once the flags are parsed.
func addCondition(cmd *cobra.Command) func() []client.WriteOption {
	version := cmd.Flags().Uint64("if-version", 0, "only if the row has version `N`; 0 means only if it is absent")
	return func() []client.WriteOption {
		if !cmd.Flags().Changed("if-version") {
			return nil
		}
		return []client.WriteOption{client.IfVersion(*version)}
	}
}

func putCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "put TABLE KEY [COLUMN=VALUE...]",
		Short: "Set columns of a row, and leave the others",
		Long:  "Set columns of a row, and leave the others. Values are taken literally.",
		Example: `  rootmeta put orders order-1042 state=paid total=12.50
  rootmeta put orders order-1043 --file receipt=receipt.pdf --if-version 0`,
		SuggestFor: []string{"insert"},
	}
	files := cmd.Flags().StringArray("file", nil, "set a column to the contents of a file, as `COLUMN=PATH`; - is standard input")
	condition := addCondition(cmd)
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := parseRowKey(args[0], args[1])
		if err != nil {
			return err
		}
		columns, err := parseColumns(ctx, p, args[2:], *files)
		if err != nil {
			return err
		}
		version, err := c.Table(args[0]).Put(ctx, key, columns, condition()...)
		if err != nil {
			return err
		}
		record := show.Written{Key: region.Escape(key), Version: version}
		p.out.table("KEY", "VERSION")
		p.out.row(record, record.Key, number(version))
		return nil
	})
}

func parseColumns(ctx context.Context, p *program, literals, files []string) (map[string]string, error) {
	columns, readStdin := map[string]string{}, false
	for i, assignment := range slices.Concat(literals, files) {
		fromFile := i >= len(literals)
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, invalid("%.48q is not %s", assignment, either(fromFile, "COLUMN=PATH", "COLUMN=VALUE"))
		}
		if _, twice := columns[name]; twice {
			return nil, invalid("column %.48q is given twice", name)
		}
		if fromFile {
			if value == "-" && readStdin {
				return nil, invalid("only one --file can be -: standard input would leave column %.48q empty", name)
			}
			readStdin = readStdin || value == "-"
			var err error
			if value, err = readValue(ctx, p, value); err != nil {
				return nil, err
			}
		}
		columns[name] = value
	}
	if len(columns) == 0 {
		return nil, invalid("put needs COLUMN=VALUE or --file COLUMN=PATH")
	}
	return columns, nil
}

func readValue(ctx context.Context, p *program, path string) (string, error) {
	in, name, err := p.openInput(ctx, path)
	if err != nil {
		return "", err
	}
	defer in.Close()
	value, err := io.ReadAll(io.LimitReader(in, region.MaxRowBytes+1))
	if err != nil {
		return "", ingest.CannotRead(name, err)
	}
	if len(value) > region.MaxRowBytes {
		return "", invalid("%s is too large for a row; the limit is %d bytes", name, region.MaxRowBytes)
	}
	return string(value), nil
}

func deleteCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:        "delete TABLE KEY",
		Short:      "Remove a row",
		Example:    "  rootmeta delete orders order-1042 --if-version 7",
		SuggestFor: []string{"rm", "remove"},
	}
	condition := addCondition(cmd)
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := parseRowKey(args[0], args[1])
		if err != nil {
			return err
		}
		err = c.Table(args[0]).Delete(ctx, key, condition()...)
		return p.out.conclude(outcome("key", region.Escape(key), true), err, "deleted %s", region.Escape(key))
	})
}
