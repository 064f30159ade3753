package web

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// request is sent as a browser would on behalf of another site.
func (c shown) request(t *testing.T, line string) (status int, header http.Header, body string) {
	t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, c.url+path, nil)
	must(t, err)
	request.Header.Set("Sec-Fetch-Site", "cross-site")
	reply, err := http.DefaultClient.Do(request)
	must(t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	must(t, err)
	return reply.StatusCode, reply.Header, string(data)
}

func TestAnswers(t *testing.T) {
	c := startCluster(t)
	must(t, c.admin.CreateView(t.Context(), "recent", "orders", region.Range{Start: "order-4100", End: "order-5000"}))
	route := c.owner(t, "orders", "order-4242")
	for _, test := range []struct {
		request string
		status  int
		says    string
	}{
		{"GET /", 200, "<title>rootmeta</title>"},
		{"GET /assets/main.js", 200, "import "},
		{"GET /assets/missing.js", 404, ""},
		{"GET /api/bar?table=events&key=8&end=801", 200, `{"regions":1,`},
		{"GET /api/bar?table=.META.&key=orders,", 200, `{"regions":1,"buckets":[{"start":"orders,"`},
		{"GET /api/bar?table=events&end=%5Cq", 400, "invalid"},
		{"GET /api/bar?table=missing", 410, "no_table"},
		{"GET /api/path?table=-ROOT-", 200, "-ROOT-,,0"},
		{"GET /api/path?table=recent&key=order-4242", 200, route.Name()},
		{"GET /api/path?table=recent", 200, route.Name()},
		{"GET /api/history?table=recent", 200, `"event":"create","region":"` + route.Name()},
		{"GET /api/path?table=recent&key=a", 400, "outside the view"},
		{"GET /api/path?table=recent&key=z", 400, "outside the view"},
		{"GET /api/path?table=orders&key=" + strings.Repeat("k", region.MaxKeyBytes), 200, "order-0500"},
		{"GET /api/path?table=orders&key=" + strings.Repeat("k", region.MaxKeyBytes+1), 400, "limit"},
		{"GET /api/path?table=orders&key=%5Cq", 400, "invalid"},
		{"GET /api/history?table=events&key=f", 200, `"server":"` + c.owner(t, "events", "f").Server},
		{"GET /api/object?table=orders&key=k", 400, "only a key of a table of objects"},
		{"GET /api/object?table=.META.&key=orders,", 400, "only a key of a table of objects"},
		{"GET /api/object?table=missing&key=k", 410, "no_table"},
		{"GET /api/object?table=orders&key=%5Cq", 400, "invalid"},
		{"GET /api/methods", 200, `{"more":false}`},
		{"POST /api/check", 403, ""},
		{"GET /api/check", 200, `{"running":false,"found":0}`},
	} {
		status, header, body := c.request(t, test.request)
		if status != test.status || !strings.Contains(body, test.says) {
			t.Errorf("%.80s: got %d %.400s; want %d with %q", test.request, status, body, test.status, test.says)
		}
		if !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%.80s has no policy", test.request)
		}
	}

	t.Run("a path shows the level at which it breaks", func(t *testing.T) {
		index := meta.Key(route.Region)
		victim := c.otherThan(c.owner(t, region.RootTable, "").Server)
		_, err := c.admin.Move(t.Context(), region.MetaTable, index, victim)
		must(t, err)
		c.deaf.Store(victim, true)
		_, _, body := c.request(t, "GET /api/path?table=orders&key=order-4242")
		var path struct {
			Steps []struct{ Server, Error string }
		}
		must(t, json.Unmarshal([]byte(body), &path))
		if s := path.Steps; len(s) != 3 || s[0].Error != "" || s[1].Server != victim || !strings.Contains(s[2].Error, victim) {
			t.Errorf("with .META. down on %s, the path is %s", victim, body)
		}
	})
}
