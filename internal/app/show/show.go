// Package show has the JSON forms of routes, rows and errors, which the commands and the HTTP API share.
package show

import (
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// A Route is a region and its owner.
type Route struct {
	Table    string `json:"table"`
	Region   string `json:"region"`
	Start    string `json:"start"`
	End      string `json:"end"`
	Server   string `json:"server"`
	Epoch    uint64 `json:"epoch"`
	Endpoint string `json:"endpoint,omitempty"`
	Group    string `json:"group,omitempty"`
}

// RouteOf escapes a route's keys.
func RouteOf(r region.Route) Route {
	return Route{
		Table: r.Table, Region: r.Name(), Start: region.FormatKey(r.Table, r.Start), End: region.FormatKey(r.Table, r.End),
		Server: r.Server, Epoch: r.Epoch, Endpoint: r.Endpoint, Group: r.Group,
	}
}

// A Row has its values in Columns, or in Binary if they are not UTF-8.
type Row struct {
	Key     string            `json:"key"`
	Version uint64            `json:"version"`
	Columns map[string]string `json:"columns"`
	Binary  map[string][]byte `json:"columns_base64,omitempty"`
}

// RowOf takes a key that is escaped already.
func RowOf(key string, version uint64, columns map[string]string) Row {
	row := Row{Key: key, Version: version, Columns: map[string]string{}, Binary: map[string][]byte{}}
	for name, value := range columns {
		if utf8.ValidString(value) {
			row.Columns[name] = value
		} else {
			row.Binary[name] = []byte(value)
		}
	}
	return row
}

// Written is the outcome of a put.
type Written struct {
	Key     string `json:"key"`
	Version uint64 `json:"version"`
}

// A Reply is what an object's method returned.
type Reply struct {
	Key   string          `json:"key"`
	Reply json.RawMessage `json:"reply"`
}

// An Error has the name of its kind, or "method" for a method's own, which may have a code.
type Error struct {
	Error   string `json:"error"`
	Message string `json:"message"`
	Code    string `json:"code,omitempty"`
}

// ErrorOf describes err.
func ErrorOf(err error) Error {
	if own, ok := errors.AsType[method.OwnError](err); ok {
		return Error{"method", err.Error(), own.Code}
	}
	return Error{Error: rpc.KindName(err), Message: err.Error()}
}
