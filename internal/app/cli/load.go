package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
)

func loadCommand(p *program) *cobra.Command {
	var options ingest.LoadOptions
	cmd := &cobra.Command{
		Use:   "load TABLE FILE",
		Short: "Load rows from CSV, TSV or JSON Lines",
		Long: `Load one row for each record of FILE, with every field as a column; - is standard input.

The whole file is checked first: if a record is bad, nothing is written. If there is no such
table, it appears with all its rows or not at all. Values are stored as they are spelled. The format,
the separator and the place of the header are worked out; flags settle them where they cannot be.
A file that is not UTF-8, and has no byte-order mark, needs --encoding.`,
		Example: `  rootmeta load countries countries.csv --key code
  zcat events.jsonl.gz | rootmeta load events - --key id
  rootmeta load zones zone.tab --key zone --columns code,place,zone,remark --comment '#' --ragged`,
		SuggestFor: []string{"import"},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Key, "key", "", "the `COLUMN` that holds each row's key (required)")
	flags.StringVar(&options.Separator, "separator", "", "the `CHARACTER` between fields, or the word tab")
	flags.StringVar(&options.Encoding, "encoding", "", "the file's encoding, by a `NAME` such as windows-1252 or shift_jis")
	flags.IntVar(&options.HeaderLine, "header-line", 0, "the header is on line `N`")
	flags.StringSliceVar(&options.Columns, "columns", nil, "the columns have these `NAMES`, which replace those on --header-line; without that, the file has no header")
	flags.StringVar(&options.Comment, "comment", "", "leave out the lines that begin with `PREFIX`")
	flags.BoolVar(&options.NoQuotes, "no-quotes", false, "a double quote is a character like any other")
	flags.BoolVar(&options.Ragged, "ragged", false, "a record may end before its last columns")
	flags.BoolVar(&options.LastWins, "last-wins", false, "a key may come again; its later records are written over the earlier")
	dryRun := flags.Bool("dry-run", false, "only check the file; this needs no cluster")

	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		table := args[0]
		if err := ingest.CheckLoadable(table); err != nil {
			return err
		}
		in, name, err := p.openInput(ctx, args[1])
		if err != nil {
			return err
		}
		defer in.Close()
		if strings.EqualFold(options.Separator, "tab") || options.Separator == `\t` {
			options.Separator = "\t"
		}
		bar := p.newProgress("load")
		defer bar.clear()
		options.Progress = func(done, total uint64) {
			bar.title = either(total == 0, "check", "load")
			bar.show(client.Progress{Done: done, Total: total})
		}
		source, err := ingest.CheckSource(ctx, in, name, options)
		if err != nil {
			return err
		}
		defer source.Close()
		created := false
		if !*dryRun {
			if created, err = source.Load(ctx, c, table); err != nil {
				return err
			}
		}
		bar.clear()
		return printLoaded(p, table, name, source, created, *dryRun)
	})
}

func printLoaded(p *program, table, name string, source *ingest.Source, created, dryRun bool) error {
	record := struct {
		Table   string   `json:"table"`
		Rows    uint64   `json:"rows"`
		Created bool     `json:"created"`
		Changed bool     `json:"changed"`
		Notes   []string `json:"notes,omitempty"`
	}{table, source.Rows, created, !dryRun && (created || source.Rows > 0), source.Notes}
	p.noteOn(name, source.Notes)
	return p.out.say(record, "%s %s into %s%s", either(dryRun, "would load", "loaded"), counted(source.Rows, "row"), either(created, "the new table ", ""), table)
}
