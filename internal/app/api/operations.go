package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

type located struct {
	shownKey
	shownRoute
}

// locate answers from the node's cache only to a caller who will say when a route is stale. Any other could be
// given the same stale route for ever.
func (a *api) locate(ctx context.Context, r *request) (*located, error) {
	refused, err := r.number("refused_epoch", 64)
	if err != nil {
		return nil, err
	}
	wanted := &wire.LocateRequest{Table: r.table, Keys: [][]byte{r.key()}, Current: refused == nil}
	if refused != nil {
		wanted.RefusedEpoch = *refused
	}
	reply, err := a.gateway.Locate(ctx, wanted)
	if err != nil {
		return nil, rpc.Repeatable(err)
	}
	return &located{r.shownKey(), routeOf(reply.GetRoutes()[0])}, nil
}

// A sequel has the path and the query of the next page, if there is one.
type sequel struct {
	Next string `json:"next,omitempty"`
}

func (r *request) sequel(path string, resume []byte) sequel {
	if len(resume) == 0 {
		return sequel{}
	}
	r.query.Set("from", string(resume))
	return sequel{path + "?" + r.query.Encode()}
}

type routePage struct {
	Routes []shownRoute `json:"routes"`
	sequel
}

func (a *api) routes(ctx context.Context, r *request) (*routePage, error) {
	wanted, err := r.page()
	if err != nil {
		return nil, err
	}
	reply, err := a.gateway.ListRoutes(ctx, wanted)
	page := &routePage{[]shownRoute{}, r.sequel("/v1/routes", reply.GetResume())}
	for _, route := range reply.GetRoutes() {
		page.Routes = append(page.Routes, routeOf(route))
	}
	return page, rpc.Repeatable(err)
}

type rowPage struct {
	Rows []shownRow `json:"rows"`
	sequel
}

func (a *api) rows(ctx context.Context, r *request) (*rowPage, error) {
	wanted, err := r.page()
	if err != nil {
		return nil, err
	}
	reply, err := a.gateway.ListRows(ctx, wanted)
	page := &rowPage{[]shownRow{}, r.sequel("/v1/rows", reply.GetResume())}
	for _, row := range reply.GetRows() {
		page.Rows = append(page.Rows, rowOf(row))
	}
	return page, rpc.Repeatable(err)
}

func (a *api) get(ctx context.Context, r *request) (shownRow, error) {
	row, err := a.gateway.GetRow(ctx, &wire.RowRequest{Table: r.table, Key: r.key()})
	return rowOf(row), rpc.Repeatable(err)
}

type written struct {
	shownKey
	Version uint64 `json:"version"`
}

func (a *api) put(ctx context.Context, r *request) (*written, error) {
	var body struct {
		Columns map[string]*string `json:"columns"`
		Binary  map[string][]byte  `json:"columns_base64"`
	}
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields()
	// The first refuses a name that comes twice, and half of a surrogate pair, where the second would lose text.
	if err := cmp.Or(strictjson.Unmarshal(r.body, new(jsontext.Value)), decoder.Decode(&body)); err != nil {
		return nil, invalid(`the body is not {"columns": {"NAME": "TEXT"}}: %.300v`, err)
	}
	write := &wire.WriteRowRequest{}
	for name, value := range body.Columns {
		if value == nil {
			return nil, invalid("column %.48q is null; a value is a string", name)
		}
		write.Columns = append(write.Columns, &wire.Column{Name: name, Value: []byte(*value)})
	}
	for name, value := range body.Binary {
		if value == nil {
			return nil, invalid("column %.48q is null; a value is a string", name)
		}
		write.Columns = append(write.Columns, &wire.Column{Name: name, Value: value})
	}
	version, err := a.write(ctx, r, write)
	return &written{r.shownKey(), version}, err
}

type deleted struct {
	shownKey
	Changed bool `json:"changed"`
}

func (a *api) delete(ctx context.Context, r *request) (deleted, error) {
	// A condition or a list of columns in the body would be ignored, and the whole row removed. Some clients always send {}.
	if len(r.body) > 0 && strictjson.Unmarshal(r.body, new(struct{}), strictjson.RejectUnknownMembers(true)) != nil {
		return deleted{}, invalid("a delete takes no body: it removes the whole row, and if_version goes in the query")
	}
	_, err := a.write(ctx, r, &wire.WriteRowRequest{Delete: true})
	return deleted{r.shownKey(), true}, err
}

func (a *api) write(ctx context.Context, r *request, write *wire.WriteRowRequest) (version uint64, err error) {
	write.Table, write.Key = r.table, r.key()
	if write.IfVersion, err = r.number("if_version", 64); err != nil {
		return 0, err
	}
	// A region forgets requests by the time in their ids, and any text has none.
	if len(r.header.Values(keyHeader)) > 0 {
		return 0, invalid("the header %s is only for calls; to make a write safe to repeat, give it a %s that is a new UUID of version 7", keyHeader, idHeader)
	}
	if write.RequestId, err = r.id(func() any { return meaningOfWrite(write) }); err != nil {
		return 0, err
	}
	reply, err := a.gateway.WriteRow(ctx, write)
	return reply.GetVersion(), err
}

type called struct {
	shownKey
	Reply json.RawMessage `json:"reply"`
}

func (a *api) call(ctx context.Context, r *request) (*called, error) {
	key, err := r.single(keyHeader)
	if err != nil {
		return nil, err
	}
	call := &wire.CallRequest{
		Target: &wire.Target{Table: r.table, Key: r.key()}, Method: r.query.Get("method"), Argument: r.body,
		IdempotencyKey: []byte(key),
	}
	give, err := a.arguments.Take(call)
	if err != nil {
		return nil, err
	}
	defer give()
	if call.RequestId, err = r.id(func() any { return meaningOfCall(call) }); err != nil {
		return nil, err
	}
	response, err := a.gateway.Call(ctx, call)
	if err != nil {
		return nil, err
	}
	reply, err := method.Result(response)
	return &called{r.shownKey(), reply}, err
}
