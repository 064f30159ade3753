package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// maxSplitBytes bounds the split keys of one table, which travel in one message. Each counts for
// splitKeyOverhead bytes more than its length.
const (
	maxSplitBytes    = rpc.MaxMessageBytes - 1<<20
	splitKeyOverhead = 3
)

var algorithms = []string{"hex", "decimal", "uniform"}

func createCommand(p *program) *cobra.Command {
	var spec client.TableSpec
	var splits []string
	var splitsFile string
	cmd := &cobra.Command{
		Use:   "create TABLE",
		Short: "Create a table, whole or already split",
		Long: `Create a table, named name or database:name. Its regions are spread evenly over the servers.

--algorithm says what keys --regions should expect: hex for hexadecimal text such as hashes,
decimal for decimal digits, uniform for random bytes.`,
		Example: `  rootmeta create orders --split g --split p
  rootmeta create sessions --regions 64 --algorithm hex
  rootmeta create docs --group docs --splits-file keys.txt`,
		Annotations: map[string]string{namesNewTable: "yes"},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&splits, "split", nil, "start a region at `KEY`; repeat it for more")
	flags.StringVar(&splitsFile, "splits-file", "", "start a region at each key in `FILE`, one a line; - is standard input")
	flags.Uint64Var(&spec.Regions, "regions", 0, "cut the keys into `N` even regions")
	flags.StringVar(&spec.Algorithm, "algorithm", "", "the `KIND` of keys for --regions: hex (the default), decimal or uniform")
	flags.StringVar(&spec.Group, "group", "", "place the table on the servers of `GROUP`, not in the built-in row store")
	_ = cmd.RegisterFlagCompletionFunc("algorithm", cobra.FixedCompletions(algorithms, cobra.ShellCompDirectiveNoFileComp)) // The flag is just above.

	return p.job(cmd, func(ctx context.Context, admin *client.Admin, args []string) (err error) {
		table := args[0]
		var notes []string
		switch {
		case flags.Changed("regions") && (len(splits) > 0 || flags.Changed("splits-file")):
			return invalid("give --regions or split keys, not both")
		case flags.Changed("regions") && spec.Regions == 0:
			return invalid("--regions is 0; a table has at least one")
		case spec.Algorithm != "" && spec.Regions == 0:
			return invalid("--algorithm needs --regions")
		case spec.Algorithm != "" && !slices.Contains(algorithms, spec.Algorithm):
			return invalid("unknown --algorithm %.48q; give one of: %s", spec.Algorithm, strings.Join(algorithms, ", "))
		case flags.Changed("splits-file"):
			if spec.SplitKeys, notes, err = readSplits(ctx, p, table, splitsFile); err != nil {
				return err
			}
		}
		for _, text := range splits {
			key, err := parseKey(table, text)
			if err != nil {
				return err
			}
			if key == "" {
				return invalid("--split is empty; every table starts at the empty key")
			}
			spec.SplitKeys = append(spec.SplitKeys, key)
		}
		slices.Sort(spec.SplitKeys)
		spec.SplitKeys = slices.Compact(spec.SplitKeys)
		if err := admin.CreateTable(ctx, table, spec); err != nil {
			return err
		}
		return printCreated(ctx, p.out, admin, table, spec, notes)
	})
}

func printCreated(ctx context.Context, out *output, admin *client.Admin, table string, spec client.TableSpec, notes []string) error {
	record := struct {
		Table   string   `json:"table"`
		Regions uint64   `json:"regions"`
		Group   string   `json:"group"`
		Changed bool     `json:"changed"`
		Notes   []string `json:"notes,omitempty"`
	}{table, max(spec.Regions, uint64(len(spec.SplitKeys)+1)), spec.Group, true, notes}
	waiting := ""
	if spec.Group != "" {
		servers, err := admin.Servers(ctx) // The table is made, whether or not this remark can be.
		if err == nil && !slices.ContainsFunc(servers, func(s client.ServerInfo) bool { return s.Group == spec.Group && s.State == "up" }) {
			waiting = "; it waits for a server to join group " + spec.Group
		}
	}
	return out.say(record, "created %s with %s%s", table, counted(record.Regions, "region"), waiting)
}

// listOfKeys matches a file that is one list, as Python, JSON or HBase's shell writes it.
var listOfKeys = regexp.MustCompile(`(?i)^\s*(\{?\s*SPLITS\s*=>\s*)?\[[^][]*['",][^][]*\]\W*$`)

func readSplits(ctx context.Context, p *program, table, path string) (keys, notes []string, err error) {
	if err := region.CheckTable(table); err != nil {
		return nil, nil, err
	}
	in, name, err := p.openInput(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	defer in.Close()
	var text strings.Builder
	bytes := 0
	for line, err := range readKeys(in, name, table, &notes) {
		if err != nil {
			return nil, nil, err
		}
		if bytes += len(line.key) + splitKeyOverhead; bytes > maxSplitBytes {
			return nil, nil, invalid("%s, line %d: too many split keys; the limit is %v of them", name, line.number, byteSize(maxSplitBytes))
		}
		text.WriteString(line.text)
		keys = append(keys, line.key)
	}
	switch {
	case len(keys) == 0:
		return nil, nil, invalid("%s holds no split keys, only white space or nothing", name)
	case listOfKeys.MatchString(text.String()):
		return nil, nil, invalid(`%s is a list in brackets; write one key on each line, with no quotes, and a key's own [ as \x5B`, name)
	}
	p.noteOn(name, notes)
	return keys, notes, nil
}
