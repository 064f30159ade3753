package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
)

const roleEmptyHTTP = "empty-http"

// serveEmptyHTTP does nothing, with net/http's defaults. It is the floor for any request.
func serveEmptyHTTP() error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println("ready", listener.Addr())
	return http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
}

// A webClient keeps a connection to one server for each caller.
type webClient struct {
	client *http.Client
	base   string
}

func (t *trial) webClient(address string) webClient {
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: manyCallers}}
	t.cleanup(web.CloseIdleConnections)
	return webClient{web, "http://" + address}
}

func (t *trial) emptyHandler(ctx context.Context) (webClient, error) {
	cmd, err := self(roleEmptyHTTP)
	if err != nil {
		return webClient{}, err
	}
	p, err := t.start("empty", cmd)
	if err != nil {
		return webClient{}, err
	}
	address, err := p.address(ctx)
	return t.webClient(address), err
}

// A webRequest is one of the API's, but for its key.
type webRequest struct{ verb, path, body string }

// send returns the body of an answer that is a success.
func (c webClient) send(ctx context.Context, r webRequest, key string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, r.verb, c.base+r.path+"&key="+url.QueryEscape(key), strings.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	reply, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", r.verb, r.path, reply.Status, text)
	}
	return text, err
}

// turn sends a request for keys at random, from many callers.
func (c webClient) turn(ctx context.Context, r webRequest, calls, keys int) side {
	return func() (float64, error) {
		return callers(manyCallers)(calls, func(int) error { return second(c.send(ctx, r, rowKey(rand.IntN(keys)))) })
	}
}

// A webTrial has the API of a standalone cluster, and an empty handler that is sent the same requests.
type webTrial struct {
	*trial
	cluster     *standalone
	api, empty  webClient
	calls, keys int
}

// overHTTP times the HTTP API.
func overHTTP(ctx context.Context, t *trial) error {
	free, err := freeAddresses(ctx, 1)
	if err != nil {
		return err
	}
	w := webTrial{trial: t, api: t.webClient(free[0]), calls: sized(t, 10_000, 256), keys: sized(t, 10_000, 256)}
	if w.cluster, err = t.steadyStandalone(ctx, withObjects, "ROOTMETA_API="+free[0]); err != nil {
		return err
	}
	if w.empty, err = t.emptyHandler(ctx); err != nil {
		return err
	}
	for _, regions := range t.oneAndManyRegions() {
		if err := w.timeRows(ctx, regions); err != nil {
			return err
		}
	}
	return w.timeCalls(ctx)
}

func (w webTrial) timeRows(ctx context.Context, regions int) error {
	table := fmt.Sprint("t", regions)
	if err := w.cluster.createOpen(ctx, table, regions); err != nil {
		return err
	}
	if err := fill(ctx, w.cluster.Table(table), w.keys, putValueBytes, rowKey, nil); err != nil {
		return err
	}
	type work struct {
		name    string
		request webRequest
		target  target
	}
	columns := fmt.Sprintf(`{"columns": {%q: %q}}`, column, strings.Repeat("v", putValueBytes))
	works := []work{
		{"put", webRequest{http.MethodPut, "/v1/row?table=" + table, columns}, target{}},
		{"get", webRequest{http.MethodGet, "/v1/row?table=" + table, ""}, target{}},
	}
	if regions > 1 {
		works = append(works,
			work{"current lookup", webRequest{http.MethodGet, "/v1/locate?table=" + table, ""}, target{}},
			work{"cached lookup", webRequest{http.MethodGet, "/v1/locate?refused_epoch=0&table=" + table, ""}, atLeast(0.8)},
		)
	}
	for _, c := range works {
		name := fmt.Sprintf("%s over HTTP: %s, %d callers", c.name, counted(regions, "region"), manyCallers)
		rates, err := interleave(sized(w.trial, 5, 1),
			w.profiled(fmt.Sprint(c.name, " ", regions), w.api.turn(ctx, c.request, w.calls, w.keys)),
			w.empty.turn(ctx, c.request, w.calls, w.keys))
		if err != nil {
			return err
		}
		w.report(row{name, perSecond, rates[0], rates[1], "an empty handler", c.target})
	}
	return cmp.Or(second(w.cluster.routes(ctx, table, regions)), holds(ctx, w.cluster, table, regions+w.keys))
}

func (w webTrial) timeCalls(ctx context.Context) error {
	restate, err := w.restate(ctx)
	if err != nil {
		return err
	}
	one, oneErr := w.herd(ctx, counters, 1)
	many, manyErr := w.herd(ctx, spreadCounters, w.manyRegions())
	if err := cmp.Or(oneErr, manyErr); err != nil {
		return err
	}
	crowd := callers(manyCallers)
	rates, err := interleave(sized(w.trial, 5, 1),
		w.profiled("call 1", one.turn(crowd, w.calls)),
		w.profiled(fmt.Sprint("call ", w.manyRegions()), many.turn(crowd, w.calls)),
		w.empty.turn(ctx, addOverHTTP(counters), w.calls, w.keys),
		func() (float64, error) {
			return crowd(w.calls/4, func(int) error { return restate(rowKey(rand.IntN(w.keys))) })
		})
	if err != nil {
		return err
	}
	for i, regions := range w.oneAndManyRegions() {
		name := fmt.Sprintf("call over HTTP: %s, %d callers", counted(regions, "region"), manyCallers)
		w.report(row{name, perSecond, rates[i], rates[2], "an empty handler", atLeast(0.4)})
		w.report(row{name, perSecond, rates[i], rates[3], "Restate", atLeast(5)})
	}
	return prove(one, many)
}

func addOverHTTP(table string) webRequest {
	return webRequest{http.MethodPost, "/v1/call?method=add&table=" + table, "0"}
}

// herd returns objects that are called through the API.
func (w webTrial) herd(ctx context.Context, table string, regions int) (*herd, error) {
	h, err := w.cluster.herd(ctx, w.keys, regions)
	if err != nil {
		return nil, err
	}
	request := addOverHTTP(table)
	h.add = func(key string) (int64, error) {
		text, err := w.api.send(ctx, request, key)
		var answer struct {
			Reply int64 `json:"reply"`
		}
		if err == nil {
			err = json.Unmarshal(text, &answer)
		}
		return answer.Reply, err
	}
	return h, nil
}
