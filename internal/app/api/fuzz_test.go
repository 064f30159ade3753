package api

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/region"
)

// lockedGateway denies every call that could be sent, and counts them.
type lockedGateway struct {
	grpc.ClientConnInterface
	calls int
}

func (g *lockedGateway) Invoke(_ context.Context, _ string, request, _ any, _ ...grpc.CallOption) error {
	if _, err := proto.Marshal(request.(proto.Message)); err != nil {
		return region.Errorf(region.ErrInvalid, "cannot send the request: %v", err)
	}
	g.calls++
	return region.Errorf(region.ErrDenied, "locked")
}

func FuzzARequestIsOneCallOrIsRefusedAsInvalid(f *testing.F) {
	operations := []string{"GET /v1/locate", "GET /v1/routes", "GET /v1/rows", "GET /v1/row", "PUT /v1/row", "DELETE /v1/row", "POST /v1/call", "GET /v1/watch"}
	f.Add(uint8(2), "table=t&from=a&to=%FF&limit=7", "", "")
	f.Add(uint8(4), "table=t&key=a&if_version=1", "0190b5c2-7e4a-7abc-8def-0123456789ab", `{"columns":{"v":"\u00e9"},"columns_base64":{"b":"/w=="}}`)
	f.Add(uint8(6), "table=t&key=a&method=add", "", "[1]")
	f.Add(uint8(7), "table=t&key=a&method=get&argument=%5B1%5D", "", "")
	f.Fuzz(func(t *testing.T, n uint8, query, id, body string) {
		verb, path, _ := strings.Cut(operations[int(n)%len(operations)], " ")
		r, w, gateway := httptest.NewRequestWithContext(t.Context(), verb, "http://localhost"+path, strings.NewReader(body)), httptest.NewRecorder(), &lockedGateway{}
		if r.URL.RawQuery = query; id != "" {
			r.Header.Set(idHeader, id)
		}
		New(gateway, Config{}).ServeHTTP(w, r)
		want := []int{http.StatusBadRequest, region.HTTPStatus(region.ErrDenied)}
		if gateway.calls > 1 || w.Code != want[gateway.calls] || !json.Valid(w.Body.Bytes()) {
			t.Errorf("%d calls, and then %d %s", gateway.calls, w.Code, w.Body)
		}
	})
}
