package reach_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/object"
)

// startAPI starts a node whose method add sums its argument's members, after calling work.
func startAPI(t *testing.T, work func()) *node.Node {
	t.Parallel()
	add := object.NewMethod[map[string]int64, int64]("counter", "add").Handle(func(_ context.Context, o *object.Object, terms map[string]int64) (int64, error) {
		work()
		count := object.Value[int64](o, "count")
		for _, n := range terms {
			count.Set(count.Get() + n)
		}
		return count.Get(), nil
	})
	handlers, err := method.NewSet([]object.Handler{add})
	must(t, err)
	return harness.Standalone(t, node.Config{API: "127.0.0.1:0", Servers: 1, Handlers: handlers}).Node
}

// ask makes a request such as "PUT /path body", with headers as names and values. It returns the status and the body.
func ask(ctx context.Context, n *node.Node, line string, headers ...string) string {
	words := append(strings.SplitN(line, " ", 3), "")
	r, err := http.NewRequestWithContext(ctx, words[0], "http://"+n.APIAddress()+words[1], strings.NewReader(words[2]))
	if err != nil {
		return err.Error()
	}
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	answer, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	return fmt.Sprint(answer.StatusCode, " ", string(body), err)
}

const addCall = "POST /v1/call?table=counter&key=k&method=add "

func TestOnlyTheSameRequestIsARepeat(t *testing.T) {
	n := startAPI(t, func() {})
	must(t, n.Client().Admin().CreateTable(t.Context(), "fruit", client.TableSpec{}))
	const row = "/v1/row?table=fruit&key=k"
	id := []string{"Rootmeta-Request-Id", fmt.Sprintf("%012x7abc8def0123456789ab", time.Now().UnixMilli())}
	for _, step := range []struct {
		line    string
		headers []string
		want    string
	}{
		{"PUT " + row + ` {"columns":{"a":"1","b":"1"}}`, id, "200 "},
		{"PUT " + row + ` {"columns":{"a":"2"}}`, id, "200 "},
		{"PUT " + row + ` {"columns":{"b":"1", "a":"1"}}`, id, "200 "},
		{"PUT " + row + `&if_version=0 {"columns":{"a":"2"}}`, id, "412 "},
		{"PUT " + row + ` {"columns":{"a":"3"}}`, []string{"Idempotency-Key", "w"}, "400 "},
		{"PUT " + row + ` {"columns":{"a":"3"}}`, []string{"If-None-Match", "*"}, "400 "},
		{"PUT " + row + ` {"columns":{"a":"3"}}`, append(id, id...), "400 "},
		{"DELETE " + row, []string{"If-Match", `"1"`}, "400 "},
		{"DELETE " + row, []string{"Idempotency-Key", "w"}, "400 "},
		{"GET " + row, nil, `"a":"2"`},
		{"DELETE " + row, id, "200 "},
		{"GET " + row, nil, "404 "},
		{addCall + `{"a":1,"b":2}`, id, `"reply":3}`},
		{addCall + `{"b":2, "a":1}`, id, `"reply":3}`},
		{addCall + `{"a":4}`, id, `"reply":7}`},
		{`POST /v1/call?table=counter&key=k&method=other {"a":4}`, id, "400 "},
		{addCall + `{"a":1}`, []string{"If-Match", "*"}, "400 "},
		{addCall + `{"a":1}`, []string{"Request-Id", "|0a1b2c3d-4e5f6071.1."}, `"reply":8}`},
	} {
		if got := ask(t.Context(), n, step.line, step.headers...); !strings.Contains(got, step.want) {
			t.Errorf("%s with %q: %s; want %s", step.line, step.headers, got, step.want)
		}
	}
}

func TestANodeThatStopsFinishesItsAPICalls(t *testing.T) {
	began, finish := make(chan struct{}), make(chan struct{})
	n := startAPI(t, func() {
		close(began)
		<-finish
	})
	var all sync.WaitGroup
	defer all.Wait()
	defer close(finish)
	all.Go(func() {
		if got := ask(t.Context(), n, addCall+`{"a":1}`); !strings.Contains(got, `"reply":1}`) {
			t.Errorf("the call in flight: %s", got)
		}
	})
	<-began
	all.Go(func() {
		if err := n.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
	})
	harness.Eventually(t, "the API's port to close", func() bool {
		conn, err := net.Dial("tcp", n.APIAddress())
		return err != nil || conn.Close() != nil
	})
}
