package api

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// quietRelay answers a first poll, and no other.
type quietRelay struct {
	grpc.ClientConnInterface
	reply string
}

func (q quietRelay) Invoke(ctx context.Context, _ string, request, reply any, _ ...grpc.CallOption) error {
	if len(request.(*wire.WatchRequest).GetHash()) > 0 {
		<-ctx.Done()
		return ctx.Err()
	}
	proto.Merge(reply.(proto.Message), method.Watched(&wire.CallResponse{Reply: []byte(q.reply)}))
	return nil
}

// withOneStream serves an API that has room for one watch. Its connections buffer next to nothing.
func withOneStream(t *testing.T, reply string, test func(t *testing.T, watch func() *http.Response, drain func(context.Context))) {
	synctest.Test(t, func(t *testing.T) {
		listener := bufconn.Listen(1 << 10)
		server := &http.Server{Handler: New(quietRelay{reply: reply}, Config{Limits: admit.Limits{Watchers: 1}}), ReadTimeout: time.Second, WriteTimeout: time.Minute}
		drain := Drainable(server, listener)
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return listener.DialContext(ctx) }}
		test(t, func() *http.Response {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/v1/watch?table=t&key=k&method=m", nil)
			answer, err := transport.RoundTrip(request)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = answer.Body.Close() })
			return answer
		}, drain)
	})
}

func TestAQuietStreamIsKeptAlive(t *testing.T) {
	withOneStream(t, "[1,\n2]", func(t *testing.T, watch func() *http.Response, _ func(context.Context)) {
		lines, began := bufio.NewScanner(watch().Body), time.Now() //nolint:bodyclose // The test's end closes it.
		if lines.Scan(); lines.Text() != `data: {"key":"k","reply":[1,2]}` {
			t.Fatalf("the first line is %q", lines.Text())
		}
		for range 21 {
			lines.Scan()
		}
		if took := time.Since(began); lines.Err() != nil || took != 10*keepAliveEvery {
			t.Errorf("ten keep-alives took %v: %v", took, lines.Err())
		}
	})
}

//nolint:bodyclose // The test's end closes them.
func TestAStalledReaderGivesUpItsPlaceAndHoldsUpNoStop(t *testing.T) {
	withOneStream(t, fmt.Sprintf(`"%100000d"`, 0), func(t *testing.T, watch func() *http.Response, drain func(context.Context)) {
		first, second := watch().StatusCode, watch().StatusCode
		time.Sleep(stalledAfter + time.Second)
		if third := watch().StatusCode; first != 200 || second != 503 || third != 200 {
			t.Errorf("the watches got %d, %d and %d", first, second, third)
		}
		began := time.Now()
		if drain(t.Context()); time.Since(began) > time.Second {
			t.Errorf("the stop took %v", time.Since(began))
		}
	})
}

func TestOnlyTheNamedOriginsAreLetIn(t *testing.T) {
	const named = "https://app.example"
	for _, origin := range []string{named, "https://app.example:8443", "http://app.example", "https://app.example.org", "null"} {
		for _, verb := range []string{http.MethodOptions, http.MethodPost} {
			r, w, gateway := httptest.NewRequestWithContext(t.Context(), verb, "http://localhost/v1/call?table=t&key=k&method=m", nil), httptest.NewRecorder(), &lockedGateway{}
			r.Header.Set("Origin", origin)
			r.Header.Set("Access-Control-Request-Method", "POST")
			New(gateway, Config{Origins: []string{named}}).ServeHTTP(w, r)
			letIn, allowed := gateway.calls == 1 || w.Code == http.StatusNoContent, w.Header().Get("Access-Control-Allow-Origin")
			if letIn != (origin == named) || letIn != (allowed != "") {
				t.Errorf("%s from %s: %d calls, status %d, and %q is allowed", verb, origin, gateway.calls, w.Code, allowed)
			}
		}
	}
}

func TestAnOriginIsNamedAsABrowserSendsIt(t *testing.T) {
	for origin, sound := range map[string]bool{
		"https://a.example": true, "http://localhost:8000": true, "http://[::1]:8000": true, "": false, "*": false, "null": false, "a.example": false,
		"https://*.example": false, "https://a.example/": false, "https://A.example": false, "https://a.example:443": false, "https://u@a.example": false,
	} {
		if err := CheckOrigin(origin); (err == nil) != sound {
			t.Errorf("%q: %v", origin, err)
		}
	}
}
