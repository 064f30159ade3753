package ui_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/ui"
	"github.com/rootmeta/rootmeta/internal/member/executable"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
)

var must = harness.Must

func tokenWith(t *testing.T, c *harness.Cluster, user string, g client.Grant) string {
	t.Helper()
	token, err := c.Admin().CreateUser(t.Context(), user)
	must(t, err)
	_, err = c.Admin().Grant(t.Context(), user, g)
	must(t, err)
	return token
}

// The page is mounted with no gate before it, so only the owner's check of the viewer's token keeps the object hidden.
func TestAnObjectIsReadWithTheViewersRights(t *testing.T) {
	const secret = "the-secret-of-the-rooms"
	store := object.NewMethod[[2]string, struct{}]("room", "store")
	handlers, err := method.NewSet([]object.Handler{store.Handle(func(_ context.Context, o *object.Object, entry [2]string) (struct{}, error) {
		o.Set(entry[0], []byte(entry[1]))
		return struct{}{}, nil
	})})
	must(t, err)
	c := harness.Standalone(t, node.Config{Servers: 1, Handlers: handlers, Credentials: rpc.Credentials{Token: secret}})
	_, err = store.Call(t.Context(), c.Client, "lobby", [2]string{"topic", "takeover"})
	must(t, err)
	anonymous := rpc.NewPool(rpc.Credentials{})
	defer anonymous.Close()
	page, mux := ui.New(ui.Config{Client: c.Client, Anonymous: anonymous, Guarded: true}), http.NewServeMux()
	defer page.Close()
	page.Mount(mux)
	get := func(token, key string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/api/object?table=room&key="+key, nil), httptest.NewRecorder()
		request.SetBasicAuth("", token)
		mux.ServeHTTP(reply, request)
		return reply
	}
	reader := tokenWith(t, c, "reader", client.Grant{Right: "read", Scope: "room"})
	for _, test := range []struct {
		who, token string
		status     int
	}{
		{"a reader", reader, http.StatusOK},
		{"a monitor", tokenWith(t, c, "monitor", client.Grant{Right: "monitor", Scope: "*"}), http.StatusForbidden},
		{"nobody", "", http.StatusForbidden},
	} {
		reply := get(test.token, "lobby")
		if reply.Code != test.status || strings.Contains(reply.Body.String(), "takeover") != (test.status == http.StatusOK) {
			t.Errorf("%s gets %d %s", test.who, reply.Code, reply.Body)
		}
	}

	t.Run("large entries are read only in part", func(t *testing.T) {
		for i := range 12 {
			_, err := store.Call(t.Context(), c.Client, "attic", [2]string{fmt.Sprint(i), strings.Repeat("x", 300<<10)})
			must(t, err)
		}
		var got struct {
			Entries struct {
				Items []json.RawMessage
				More  bool
			}
		}
		body := get(reader, "attic").Body.Bytes()
		must(t, json.Unmarshal(body, &got))
		if n := len(got.Entries.Items); n == 0 || n >= 12 || !got.Entries.More || len(body) > 8<<10 {
			t.Errorf("got %d entries in %d bytes, and more is %v", n, len(body), got.Entries.More)
		}
	})

	t.Run("a server with no page measures its methods", func(t *testing.T) {
		reply, err := wire.NewGatewayClient(c.Conn(c.Node.Addresses()[2], secret)).Status(t.Context(), &wire.StatusRequest{Self: true})
		must(t, err)
		var runs int64
		for _, m := range reply.GetServers()[0].GetMethods() {
			runs += m.GetRuns()
		}
		if runs == 0 || reply.GetServers()[0].GetBuild() != executable.Build() {
			t.Errorf("its own line is %v", reply)
		}
	})
}
