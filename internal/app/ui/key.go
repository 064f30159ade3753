package ui

import (
	"cmp"
	"encoding/hex"
	"net/url"
	"strings"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// tableAndKey reads the parameters "table" and "key", typed as they are for the command locate.
func tableAndKey(query url.Values) (table, key string, err error) {
	if err := region.CheckTable(query.Get("table")); err != nil {
		return "", "", err
	}
	table = catalog.Canonical(query.Get("table"))
	key, err = parseKey(table, query.Get("key"))
	return table, key, err
}

func parseKey(table, text string) (key string, err error) {
	if table == region.MetaTable && text != "" {
		key, err = meta.ParseBoundary(text)
	} else {
		key, err = region.Unescape(text)
	}
	return key, cmp.Or(err, region.CheckKey(table, key))
}

// showKey returns the text that tableAndKey reads as key.
func showKey(table, key string) string {
	if table == region.MetaTable {
		return strings.TrimSuffix(region.FormatKey(table, key), ",0")
	}
	return region.FormatKey(table, key)
}

// orderOf returns text that a script can compare, and that sorts as the key does.
func orderOf(key string) string { return hex.EncodeToString([]byte(key)) }
