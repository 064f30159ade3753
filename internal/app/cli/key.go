package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// parseKey reads a key that picks a region of table. For .META. that is "table,key".
func parseKey(table, text string) (string, error) {
	if table == region.MetaTable {
		return meta.ParseBoundary(text)
	}
	return parseRowKey(table, text)
}

// showKey undoes parseKey.
func showKey(table, key string) string {
	text := region.FormatKey(table, key)
	if table == region.MetaTable {
		return strings.TrimSuffix(text, ",0")
	}
	return text
}

// parseRowKey reads the key of a row. For -ROOT- and .META. that is a region's name, or "table,key"
// for the place just before the regions that start there.
func parseRowKey(table, text string) (string, error) {
	if region.IsIndex(table) && text != "" {
		return meta.ParseRowName(text)
	}
	key, err := region.Unescape(text)
	if err != nil {
		return "", err
	}
	return key, region.CheckKey(table, key)
}

// showRowKey undoes parseRowKey.
func showRowKey(table, key string) string {
	if region.IsIndex(table) {
		return meta.RowName(key)
	}
	return region.Escape(key)
}

// parsePrefix returns the rows of table whose keys, as they are shown, begin with text.
func parsePrefix(table, text string) (region.Range, error) {
	inner, rest, nested := strings.Cut(text, ",")
	if region.IsIndex(table) && nested {
		keys, err := parsePrefix(inner, rest)
		return meta.Span(inner, keys), err
	}
	prefix, err := region.Unescape(text) // A row of an index begins with the name of its table.
	if err != nil {
		return region.Range{}, err
	}
	return region.Prefix(prefix), region.CheckKey(table, prefix)
}

// rangeFlags are --from and --to.
type rangeFlags struct{ from, to string }

func (r *rangeFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&r.from, "from", "", "the lowest `KEY`")
	flags.StringVar(&r.to, "to", "", "the `KEY` to stop before")
}

func (r *rangeFlags) parse(table string) (keys region.Range, err error) {
	if keys.Start, err = parseRowKey(table, r.from); err != nil {
		return keys, invalid("--from: %v", err)
	}
	if keys.End, err = parseRowKey(table, r.to); err != nil {
		return keys, invalid("--to: %v", err)
	}
	if keys.End != "" && keys.End < keys.Start {
		return keys, invalid("--from %.48s is above --to %.48s; --from is always the low end", r.from, r.to)
	}
	return keys, nil
}
