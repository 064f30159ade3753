package api

// A query takes a key as it is, so a reply shows it as it is, without the commands' escapes. JSON cannot hold a key
// that is not UTF-8. That has a second field in base64, and a query takes it under the same suffix.

import (
	"encoding/base64"
	"net/url"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// decodeKeys puts each key that a query has in base64 under its plain name.
func decodeKeys(query url.Values) error {
	for _, name := range []string{"key", "from", "to"} {
		for _, text := range query[name+"_base64"] {
			key, err := base64.StdEncoding.DecodeString(text)
			if err != nil {
				return invalid("%s_base64 is %.48q, which is not base64; percent-encode it, as any parameter", name, text)
			}
			query.Add(name, string(key))
		}
		query.Del(name + "_base64")
	}
	return nil
}

// spell returns a key's two fields. If there are bytes, the text is only for people to read.
func spell(key string) (text string, bytes []byte) {
	if utf8.ValidString(key) {
		return key, nil
	}
	return region.Escape(key), []byte(key)
}

type shownKey struct {
	Key   string `json:"key"`
	Bytes []byte `json:"key_base64,omitempty"`
}

func (r *request) shownKey() shownKey {
	text, bytes := spell(r.query.Get("key"))
	return shownKey{text, bytes}
}

type shownRow struct {
	show.Row
	KeyBytes []byte `json:"key_base64,omitempty"`
}

func rowOf(row *wire.Row) shownRow {
	text, bytes := spell(string(row.GetKey()))
	return shownRow{show.RowOf(text, row.GetVersion(), rpc.Columns(row.GetColumns())), bytes}
}

type shownRoute struct {
	show.Route
	StartBytes []byte `json:"start_base64,omitempty"`
	EndBytes   []byte `json:"end_base64,omitempty"`
}

func routeOf(message *wire.Route) shownRoute {
	route := rpc.Route(message)
	shown := shownRoute{Route: show.RouteOf(route)}
	shown.Start, shown.StartBytes = spell(route.Start)
	shown.End, shown.EndBytes = spell(route.End)
	return shown
}
