package api

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A request is what an operation is given, checked as far as all operations agree.
type request struct {
	table  string
	query  url.Values
	header http.Header
	body   []byte
}

func invalid(format string, args ...any) error {
	return region.Errorf(region.ErrInvalid, format, args...)
}

// parse refuses a parameter that it does not know: a misspelt if_version would make a write unconditional.
func parse(w http.ResponseWriter, r *http.Request, parameters []string, held *heldBody) (*request, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, invalid("the query is not percent-encoded: %.200v", err)
	}
	if err := decodeKeys(query); err != nil {
		return nil, err
	}
	for name, values := range query {
		if !slices.Contains(parameters, name) {
			return nil, invalid("unknown parameter %.48q; this takes %s", name, strings.Join(parameters, ", "))
		} else if len(values) > 1 {
			return nil, invalid("the parameter %s is given twice", name)
		}
	}
	for _, name := range []string{"table", "key", "method"} {
		if slices.Contains(parameters, name) && !query.Has(name) {
			return nil, invalid("the parameter %s is missing", name)
		}
	}
	if table := query.Get("table"); region.IsIndex(table) {
		return nil, invalid("%s has keys of its own kind, which only the commands and gRPC take", table)
	} else if err := region.CheckTable(table); err != nil {
		return nil, err
	}
	if err := checkConditions(r); err != nil {
		return nil, err
	}
	if err := held.read(w, r); err != nil {
		return nil, err
	}
	body := held.bytes
	if len(body) > 0 && (!utf8.Valid(body) || !json.Valid(body)) {
		return nil, invalid("the body is not JSON in UTF-8: %.48q", body)
	}
	return &request{table: query.Get("table"), query: query, header: r.Header, body: body}, nil
}

// checkConditions refuses HTTP's own conditions, which would otherwise be taken to have held.
func checkConditions(r *http.Request) error {
	names := []string{"If-Match", "If-Unmodified-Since"}
	if r.Method != http.MethodGet && r.Method != http.MethodHead { // To a read, the whole answer is always right.
		names = append(names, "If-None-Match")
	}
	for _, name := range names {
		if len(r.Header.Values(name)) > 0 {
			return invalid("the header %s is not supported; a write of a row takes the parameter if_version", name)
		}
	}
	return nil
}

// single returns a header that is not empty, or "" if it is absent.
func (r *request) single(name string) (string, error) {
	if values := r.header.Values(name); len(values) > 1 || slices.Contains(values, "") {
		return "", invalid("the header %s is empty, or is given twice", name)
	}
	return r.header.Get(name), nil
}

func (r *request) key() []byte { return []byte(r.query.Get("key")) }

// number returns nil for a parameter that is absent.
func (r *request) number(name string, bits int) (*uint64, error) {
	if !r.query.Has(name) {
		return nil, nil
	}
	n, err := strconv.ParseUint(r.query.Get(name), 10, bits)
	if err != nil {
		return nil, invalid("%s is %.48q, which is not a whole number within range", name, r.query.Get(name))
	}
	return &n, nil
}

func (r *request) page() (*wire.PageRequest, error) {
	keys := region.Range{Start: r.query.Get("from"), End: r.query.Get("to")}
	if keys.End != "" && keys.End < keys.Start {
		return nil, invalid("from is above to; from is always the low end")
	}
	limit, err := r.number("limit", 32)
	return &wire.PageRequest{Table: r.table, Range: rpc.WireRange(keys), Limit: uint32(*cmp.Or(limit, new(uint64)))}, err
}
