package ui

import (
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
	table, text := catalog.Canonical(query.Get("table")), query.Get("key")
	if table == region.MetaTable {
		key, err = meta.ParseBoundary(text)
	} else {
		key, err = region.Unescape(text)
	}
	if err != nil {
		return "", "", err
	}
	return table, key, region.CheckKey(table, key)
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
