package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A failingGateway answers each call with a method's own error.
type failingGateway struct {
	grpc.ClientConnInterface
	err error
}

func (g failingGateway) Invoke(_ context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	proto.Merge(reply.(proto.Message), &wire.CallResponse{Error: rpc.WireError(g.err), Own: true})
	return nil
}

func newRequest(t *testing.T, line string, body io.Reader) *http.Request {
	verb, path, _ := strings.Cut(line, " ")
	return httptest.NewRequestWithContext(t.Context(), verb, "http://localhost"+path, body)
}

func ask(api http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	api.ServeHTTP(w, r)
	return w
}

// fieldsOf returns those of a reply, or of the first item of a page.
func fieldsOf(t *testing.T, w *httptest.ResponseRecorder) (fields map[string]any) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &fields); err != nil || w.Header().Get("Content-Type") != "application/json" {
		t.Fatalf("%d %q is not JSON: %v", w.Code, w.Body, err)
	}
	for _, field := range fields {
		if items, ok := field.([]any); ok {
			return items[0].(map[string]any)
		}
	}
	return fields
}

func TestEveryKeyThatIsShownCanBeAskedFor(t *testing.T) {
	keys := []string{`a\b`, `a\x5Cb`, `\xFF`, `C:\x86`, "é\n", "\u202e\ufffd", "a+b c%41&", "\xfb\xef\xbe"}
	for b := range 256 {
		keys = append(keys, string([]byte{byte(b)}))
	}
	for _, key := range keys {
		row, asked := &wire.Row{Key: []byte(key)}, ""
		routes := []*wire.Route{rpc.WireRoute(region.Route{Region: region.Region{Table: "t", Range: region.Range{Start: key, End: key}}})}
		gateway := pagedGateway{rows: []*wire.Row{row}, routes: routes, asked: &asked}
		api, given := New(gateway, Config{}), "?table=t&key="+url.QueryEscape(key)
		for line, names := range map[string][]string{
			"GET /v1/rows?table=t": {"key"}, "GET /v1/routes?table=t": {"start", "end"}, "GET /v1/locate" + given: {"key", "start", "end"},
			"GET /v1/row" + given: {"key"}, "PUT /v1/row" + given: {"key"}, "DELETE /v1/row" + given: {"key"}, "POST /v1/call" + given + "&method=m": {"key"},
		} {
			fields := fieldsOf(t, ask(api, newRequest(t, line, strings.NewReader("{}"))))
			for _, name := range names {
				suffix := ""
				if fields[name+"_base64"] != nil {
					suffix = "_base64"
				}
				for _, again := range []string{"GET /v1/row?table=t&key", "GET /v1/rows?table=t&from", "GET /v1/routes?table=t&to"} {
					asked = ""
					if ask(api, newRequest(t, again+suffix+"="+url.QueryEscape(fields[name+suffix].(string)), nil)); asked != key {
						t.Fatalf("%s shows %q as %s in %v, and %s takes that for %q", line, key, name, fields, again, asked)
					}
				}
			}
		}
		var page sequel
		err := json.Unmarshal(ask(api, newRequest(t, "GET /v1/rows?table=t&from_base64=", nil)).Body.Bytes(), &page)
		if ask(api, newRequest(t, "GET "+page.Next, nil)); err != nil || asked != key {
			t.Fatalf("%q resumes at %q, not %q: %v", page.Next, asked, key, err)
		}
	}
}

// A pagedGateway has the same rows and routes for every request, and notes the key or the bound that was asked for.
type pagedGateway struct {
	grpc.ClientConnInterface
	rows   []*wire.Row
	routes []*wire.Route
	asked  *string
}

func (g pagedGateway) Invoke(_ context.Context, _ string, request, reply any, _ ...grpc.CallOption) error {
	switch request := request.(type) {
	case *wire.RowRequest:
		*g.asked = string(request.GetKey())
	case *wire.PageRequest:
		*g.asked = string(request.GetRange().GetStart()) + string(request.GetRange().GetEnd())
	}
	switch reply := reply.(type) {
	case *wire.Row:
		proto.Merge(reply, g.rows[0])
	case *wire.RowPage:
		reply.Rows, reply.Resume = g.rows, g.rows[0].GetKey()
	case *wire.RoutePage:
		reply.Routes = g.routes
	case *wire.LocateResponse:
		reply.Routes = g.routes
	}
	return nil
}

func TestAColumnMayBeEmptyButNotNull(t *testing.T) {
	api := New(pagedGateway{}, Config{})
	for _, field := range []string{"columns", "columns_base64"} {
		for value, want := range map[string]int{`""`: http.StatusOK, "null": http.StatusBadRequest} {
			body := `{"` + field + `": {"a": ` + value + `}}`
			if w := ask(api, newRequest(t, "PUT /v1/row?table=t&key=k", strings.NewReader(body))); w.Code != want {
				t.Errorf("%s: got %d %s, want %d", body, w.Code, w.Body, want)
			}
		}
	}
}

func TestADeleteDoesNotIgnoreItsBody(t *testing.T) {
	api := New(pagedGateway{}, Config{})
	for body, want := range map[string]int{
		"": http.StatusOK, "{ }\n": http.StatusOK, "null": http.StatusOK,
		`{"if_version": 7}`: http.StatusBadRequest, `{"columns": {"a": ""}}`: http.StatusBadRequest, `["a"]`: http.StatusBadRequest,
	} {
		if w := ask(api, newRequest(t, "DELETE /v1/row?table=t&key=k", strings.NewReader(body))); w.Code != want {
			t.Errorf("%q: got %d %s, want %d", body, w.Code, w.Body, want)
		}
	}
}

func TestAMethodsOwnErrorIs422WhateverItsKind(t *testing.T) {
	for _, kind := range []error{
		region.ErrInvalid, region.ErrDenied, region.ErrNoRow, region.ErrExists, region.ErrNoTable, region.ErrConflict,
		region.ErrStaleRoute, region.ErrUnavailable, region.ErrUnknownOutcome, errors.New("no kind"),
	} {
		api := New(failingGateway{err: kind}, Config{})
		if w := ask(api, newRequest(t, "POST /v1/call?table=t&key=k&method=m", nil)); w.Code != 422 || fieldsOf(t, w)["error"] != "method" {
			t.Errorf("%v: %d %s", kind, w.Code, w.Body)
		}
	}
}

func TestAWrongRequestIsRefusedInJSON(t *testing.T) {
	for line, want := range map[string]struct {
		status int
		allow  string
	}{
		"GET /": {404, ""}, "PUT /v2/row": {404, ""}, "GET /v1/row/": {404, ""},
		"GET /v1/call": {405, "POST"}, "PATCH /v1/row": {405, "DELETE, GET, HEAD, PUT"}, "OPTIONS /v1/watch": {405, "GET, HEAD"},
		"GET /v1/row?table=t&key=a&key_base64=YQ==": {400, ""}, "GET /v1/row?table=t&key_base64=++++": {400, ""},
	} {
		w := ask(New(&lockedGateway{}, Config{}), newRequest(t, line, nil))
		if w.Code != want.status || w.Header().Get("Allow") != want.allow || fieldsOf(t, w)["error"] != "invalid" {
			t.Errorf("%s: %d %v %s", line, w.Code, w.Header(), w.Body)
		}
	}
}

func TestTheDescriptionLeavesRepliesOpen(t *testing.T) {
	// The body of a put is closed, since an unknown field there is refused.
	if text := string(description); strings.Count(text, "additionalProperties: false") != 1 || strings.Contains(text, " enum:") {
		t.Error("a reply has a closed object or a closed list of values")
	}
}

// gate is a part of a body that is empty, and does not come until it is closed.
type gate chan struct{}

func (g gate) Read([]byte) (int, error) {
	<-g
	return 0, io.EOF
}

// halfSent starts requests one by one, whose bodies stop before their last byte. It then lets them all end, and counts the statuses.
func halfSent(t *testing.T, api http.Handler, calls, bytes int, declared int64) map[int]int {
	rest, statuses, start := make(gate), make(chan int), "{}"+strings.Repeat(" ", bytes-3)
	for range calls {
		r := newRequest(t, "DELETE /v1/row?table=t&key=k", io.MultiReader(strings.NewReader(start), rest, strings.NewReader(" ")))
		r.ContentLength = declared
		go func() { statuses <- ask(api, r).Code }()
		synctest.Wait()
	}
	close(rest)
	tally := map[int]int{}
	for range calls {
		tally[<-statuses]++
	}
	return tally
}

func TestABodyCountsForWhatHasCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := New(pagedGateway{}, Config{})
		// Each round finds that the one before has given back its room.
		for _, declared := range []int64{-1, 1 << 20} {
			if got := halfSent(t, api, maxHeldMiB+8, 1<<20, declared); got[200] < maxHeldMiB*2/3 || got[200] > maxHeldMiB || got[200]+got[503] != maxHeldMiB+8 {
				t.Errorf("large bodies, declared as %d: %v", declared, got)
			}
		}
		for _, declared := range []int64{-1, 2000, maxBodyBytes} {
			if got := halfSent(t, api, 500, 2000, declared); got[200] != 500 {
				t.Errorf("small bodies, declared as %d: %v", declared, got)
			}
		}
		if got := halfSent(t, api, 1, maxBodyBytes+1, -1); got[400] != 1 {
			t.Errorf("a body past the limit: %v", got)
		}
	})
}
