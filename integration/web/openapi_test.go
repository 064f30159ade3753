package web

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// A site is a standalone cluster's API. Each answer is held against the API's own description.
type site struct {
	*node.Node
	t         *testing.T
	url       string
	described routers.Router
	unused    map[string]bool // operations
}

func startSite(t *testing.T, secret string) *site {
	t.Parallel()
	add := object.NewMethod[int64, int64]("counter", "add").Handle(func(_ context.Context, o *object.Object, n int64) (int64, error) {
		if n < 0 {
			return 0, region.Errorf(region.ErrUnavailable, "it only counts up")
		}
		count := object.Value[int64](o, "count")
		count.Set(count.Get() + n)
		return count.Get(), nil
	})
	get := object.NewQuery[struct{}, int64]("counter", "get").Handle(func(_ context.Context, o *object.Object, _ struct{}) (int64, error) {
		if count := object.Value[int64](o, "count").Get(); count != 13 {
			return count, nil
		}
		return 0, &object.Error{Code: "unlucky", Message: "the count is thirteen"}
	})
	handlers, err := method.NewSet([]object.Handler{add, get})
	must(t, err)
	n := harness.Standalone(t, node.Config{API: "127.0.0.1:0", Servers: 1, Handlers: handlers, Secrets: rpc.FixedTokens(secret)}).Node
	must(t, n.Client().Admin().CreateTable(t.Context(), "fruit", client.TableSpec{SplitKeys: []string{"m"}}))
	s := &site{Node: n, t: t, url: "http://" + n.APIAddress(), unused: map[string]bool{}}
	at, err := url.Parse(s.url + "/v1/openapi.yaml")
	must(t, err)
	description, err := openapi3.NewLoader().LoadFromURI(at)
	must(t, err)
	for _, path := range description.Paths.Map() {
		for _, operation := range path.Operations() {
			for _, response := range operation.Responses.Map() {
				if content := response.Value.Content.Get("application/json"); content != nil {
					closeSchema(content.Schema.Value)
				}
			}
		}
	}
	s.described, err = legacy.NewRouter(description)
	must(t, err)
	for _, path := range description.Paths.Map() {
		for _, operation := range path.Operations() {
			s.unused[operation.OperationID] = true
		}
	}
	return s
}

// closeSchema allows only what is described today, so that a field or a kind that has been left out is noticed.
func closeSchema(schema *openapi3.Schema) {
	if len(schema.Properties) > 0 {
		schema.WithoutAdditionalProperties()
	}
	if values, ok := schema.Extensions["x-extensible-enum"].([]any); ok {
		schema.Enum = values
	}
	if schema.Items != nil {
		closeSchema(schema.Items.Value)
	}
	for _, property := range schema.Properties {
		closeSchema(property.Value)
	}
}

// want makes a request such as "PUT /path body", with headers as names and values.
func (s *site) want(status int, text, line string, headers ...string) string {
	s.t.Helper()
	words := append(strings.SplitN(line, " ", 3), "")
	r, err := http.NewRequestWithContext(s.t.Context(), words[0], s.url+words[1], strings.NewReader(words[2]))
	must(s.t, err)
	r.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	r.Host = r.Header.Get("Host")
	route, _, err := s.described.FindRoute(r)
	must(s.t, err)
	delete(s.unused, route.Operation.OperationID)
	asked := &openapi3filter.RequestValidationInput{Request: r, Route: route,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true}}
	if status == http.StatusOK {
		must(s.t, openapi3filter.ValidateRequest(s.t.Context(), asked))
	}
	answer, err := http.DefaultClient.Do(r)
	must(s.t, err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	if must(s.t, err); answer.StatusCode != status || !strings.Contains(string(body), text) {
		s.t.Errorf("%.100s: %d %.300s; want %d %s", line, answer.StatusCode, body, status, text)
	}
	answered := &openapi3filter.ResponseValidationInput{RequestValidationInput: asked, Status: answer.StatusCode, Header: answer.Header}
	must(s.t, openapi3filter.ValidateResponse(s.t.Context(), answered.SetBodyBytes(body)))
	return string(body)
}

func TestTheAPIIsAsItIsDescribed(t *testing.T) {
	s := startSite(t, "")
	const row, one = "/v1/row?table=fruit&key=p%2F%FF", ` {"columns":{"v":"1"}}`
	s.want(404, `"no_row"`, "GET "+row)
	s.want(200, `"key":"p/\\xFF"`, "PUT "+row+`&if_version=0 {"columns":{"v":"<é>"},"columns_base64":{"b":"/w=="}}`)
	s.want(200, `"columns_base64":{"b":"/w=="}`, "GET "+row)
	s.want(200, `"key_base64":"cC//"`, "GET /v1/row?table=fruit&key_base64=cC%2F%2F")
	s.want(412, `"conflict"`, "PUT "+row+"&if_version=0"+one)
	s.want(200, `"key":"a"`, "PUT /v1/row?table=fruit&key=a"+one)
	s.want(200, `"next":"/v1/rows?from=p%2F%FF\u0026limit=1`, "GET /v1/rows?table=fruit&limit=1")
	s.want(200, `"next":"/v1/routes?from=m`, "GET /v1/routes?table=fruit&limit=1")
	s.want(200, `"start":"m"`, "GET /v1/locate?table=fruit&key=p")
	_, err := s.Client().Admin().Split(t.Context(), "fruit", "o")
	must(t, err)
	s.want(200, `"start":"o"`, "GET /v1/locate?table=fruit&key=p")
	s.want(410, `"no_table"`, "GET /v1/rows?table=absent")

	id := fmt.Sprintf("%012x7abc8def0123456789ab", time.Now().UnixMilli())
	for range 2 {
		s.want(200, `"changed":true`, "DELETE "+row, "Rootmeta-Request-Id", id)
		s.want(200, `"reply":3`, "POST /v1/call?table=counter&key=k&method=add 3", "Idempotency-Key", "a")
	}
	s.want(404, `"no_row"`, "DELETE "+row)
	s.want(422, `"method"`, "POST /v1/call?table=counter&key=k&method=add -1")

	for line, why := range map[string]string{
		"PUT " + row + "&ifversion=0" + one:                   "unknown parameter",
		"PUT " + row + "&if_version=-1" + one:                 "whole number",
		"PUT " + row + "&key=b" + one:                         "twice",
		"PUT " + row + ` {"columns":{"v":1}}`:                 "not {",
		"PUT " + row + ` {"columns":{"v":null}}`:              "null",
		"PUT " + row + ` {"columns":{"v":"1","v":"2"}}`:       "duplicate",
		"PUT " + row + ` {"columns":{"v":"\ud800"}}`:          "surrogate",
		"PUT " + row + ` {"v":"1"}`:                           "unknown field",
		"PUT " + row + " v=1":                                 "not JSON",
		"GET /v1/row?table=fruit":                             "key is missing",
		"GET /v1/rows?table=fruit&limit=10001":                "at most",
		"POST /v1/call?table=counter&key=k&method=subtract 1": "subtract",
		"GET /v1/watch?table=counter&key=k&method=subtract":   "subtract",
	} {
		s.want(400, why, line)
	}
	s.want(403, "other sites", "GET "+row, "Sec-Fetch-Site", "cross-site")
	s.want(403, "other sites", "DELETE "+row, "Origin", "https://elsewhere.example")
	s.want(403, "loopback", "GET "+row, "Host", "rebound.example")
	if len(s.unused) > 0 {
		t.Errorf("never tried: %v", s.unused)
	}
}

func TestACachedRouteStaysUntilItIsRefused(t *testing.T) {
	s := startSite(t, "")
	const locate = "GET /v1/locate?table=fruit&key=p&refused_epoch="
	var route struct{ Epoch uint64 }
	must(t, json.Unmarshal([]byte(s.want(200, `"start":"m"`, locate+"0")), &route))
	other, err := client.Dial(t.Context(), s.Address()) // The node's own would learn the new routes.
	must(t, err)
	defer other.Close()
	_, err = other.Admin().Split(t.Context(), "fruit", "o")
	must(t, err)
	s.want(200, `"start":"m"`, locate+"0")
	s.want(200, `"start":"o"`, fmt.Sprint(locate, route.Epoch))
	s.want(400, "whole number", locate+"x")
}

func TestANodeActsWithItsCallersRights(t *testing.T) {
	s := startSite(t, "the-secret-of-this-test")
	admin := s.Client().Admin()
	must(t, admin.CreateView(t.Context(), "early", "fruit", region.Range{End: "c"}))
	token, err := admin.CreateUser(t.Context(), "picker")
	must(t, err)
	for _, g := range []client.Grant{{Right: "write", Scope: "early"}, {Right: "read", Scope: "counter"}} {
		_, err = admin.Grant(t.Context(), "picker", g)
		must(t, err)
	}
	const one = ` {"columns":{"v":"1"}}`
	for line, status := range map[string]int{
		"PUT /v1/row?table=early&key=b" + one: 200, "PUT /v1/row?table=fruit&key=b" + one: 200, "PUT /v1/row?table=fruit&key=x" + one: 403,
		"GET /v1/rows?table=early": 200, "GET /v1/rows?table=fruit": 403, "GET /v1/routes?table=early": 200, "GET /v1/routes?table=fruit": 403,
		"GET /v1/row?table=fruit&key=x": 403, "GET /v1/rows?table=.CATALOG.": 403, "GET /v1/rows?table=absent": 403,
		"POST /v1/call?table=counter&key=k&method=add 1": 403,
	} {
		s.want(status, "", line, "Authorization", "Bearer "+token)
		s.want(403, "needs a token", line)
	}
	s.want(200, "", "POST /v1/call?table=counter&key=k&method=add 1", "Authorization", "Bearer the-secret-of-this-test", "Host", "rootmeta.example")
}

func TestTheExamplesInCurlAndNode(t *testing.T) {
	fixture.SkipIfShort(t)
	fixture.Program(t, "curl")
	s := startSite(t, "")
	for want, command := range map[string][]string{
		`"columns":{"colour":"green"}`: {"../../examples/http/rows.sh", s.url},
		"2\n":                          {fixture.Program(t, "node"), "../../examples/http/count.mjs", s.url, "pears", "2"},
	} {
		if out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%v: %v\n%s", command, err, out)
		}
	}
}
