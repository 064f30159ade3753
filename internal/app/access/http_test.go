package access

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

func TestMetricsAnswerThroughALongOutageOfTheCatalog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var down atomic.Bool
		token := catalog.NewToken("scraper")
		g := NewGate(rpc.FixedTokens("secret"), admit.Limits{}, func(context.Context, string) (map[string]string, uint64, error) {
			if down.Load() {
				return nil, 0, region.ErrUnavailable
			}
			return catalog.User{Name: "scraper", TokenHash: catalog.HashToken(token), Grants: []catalog.Grant{{Right: catalog.Monitor, Scope: catalog.Everything}}}.Columns(), 1, nil
		})
		defer g.Close()
		says := func(text string) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
		}
		expect := func(token string, status int, body string) {
			t.Helper()
			reply, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/metrics", nil)
			request.Header.Set("Authorization", "Bearer "+token)
			if g.Metrics(says("all"), says("vitals")).ServeHTTP(reply, request); reply.Code != status || status == http.StatusOK && reply.Body.String() != body {
				t.Errorf("got %d %s, want %d %s", reply.Code, reply.Body, status, body)
			}
		}
		expect(token, http.StatusOK, "all")
		expect(catalog.NewToken("scraper"), http.StatusUnauthorized, "")
		down.Store(true)
		time.Sleep(time.Hour)
		expect(token, http.StatusOK, "all")
		expect("secret", http.StatusOK, "all")
		expect(catalog.NewToken("new"), http.StatusOK, "vitals")
		expect("", http.StatusUnauthorized, "")
	})
}
