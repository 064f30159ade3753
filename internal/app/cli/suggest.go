package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

// A suggestion or a completion is a courtesy, and not worth a long wait.
const (
	suggestionPatience = time.Second
	maxCandidates      = 10_000
)

// closest returns the candidate that typed is most likely a slip for.
func closest(typed string, candidates []string) (best string, ok bool) {
	if len(typed) > region.MaxTableNameBytes {
		return "", false
	}
	typed = strings.ToLower(typed)
	least := min(3, 1+(len(typed)+1)/3)
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		d := distance(typed, lower)
		if strings.Trim(lower, ".-") == typed || strings.HasSuffix(lower, ":"+typed) {
			d = 0
		} else if len(typed) >= 3 && strings.HasPrefix(lower, typed) {
			d = min(d, 1)
		}
		if d < least {
			best, least, ok = candidate, d, true
		}
	}
	return best, ok
}

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for i := range len(a) + 1 {
		older, above, row = above, row, older
		for j := range row {
			switch {
			case i == 0 || j == 0:
				row[j] = i + j
			case a[i-1] == b[j-1]:
				row[j] = above[j-1]
			default:
				row[j] = 1 + min(above[j-1], above[j], row[j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					row[j] = min(row[j], 1+older[j-2])
				}
			}
		}
	}
	return row[len(b)]
}

// tableNames returns as many names of tables and views as can be had quickly.
func tableNames(ctx context.Context, c *client.Client, onlyViews bool) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, suggestionPatience)
	defer cancel()
	for info, err := range c.Admin().Tables(ctx, client.ListOptions{System: true}) {
		if err != nil || len(names) == maxCandidates {
			break
		}
		if info.View != nil || !onlyViews {
			names = append(names, info.Name)
		}
	}
	return names
}

// suggestTable adds to err, which says that some table is missing, the name that may have been meant.
func suggestTable(cmd *cobra.Command, args []string, c *client.Client, err error) error {
	kinds, _, _ := operands(cmd)
	at := slices.IndexFunc(kinds, func(kind string) bool { return kind == "TABLE" || kind == "BASE" || kind == "VIEW" })
	if at < 0 || at >= len(args) || cmd.Annotations[namesNewTable] != "" {
		return err
	}
	names := tableNames(cmd.Context(), c, kinds[at] == "VIEW")
	if name, ok := closest(args[at], names); ok && !slices.Contains(names, args[at]) {
		return region.Errorf(region.ErrNoTable, "%v; did you mean %s?", err, name)
	}
	return err
}

// namesNewTable annotates a command whose TABLE is not expected to exist.
const namesNewTable = "names a new table"
