package web

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

const watchPears = "/v1/watch?table=counter&key=pears&method=get"

// open makes a request with no body, with headers as names and values.
func (s *site) open(verb, path string, headers ...string) *http.Response {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	r, err := http.NewRequestWithContext(ctx, verb, s.url+path, nil)
	must(s.t, err)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	answer, err := http.DefaultClient.Do(r)
	must(s.t, err)
	return answer
}

func wantEvent(t *testing.T, events *bufio.Scanner, text string) {
	t.Helper()
	for events.Scan() && !strings.HasPrefix(events.Text(), "data: ") {
	}
	if !strings.Contains(events.Text(), text) {
		t.Fatalf("got the event %q, %v; want %s", events.Text(), events.Err(), text)
	}
}

func TestAWatchIsAStreamOfEventsThatHoldsUpNoStop(t *testing.T) {
	s := startSite(t, "")
	answer := s.open("GET", watchPears)
	defer answer.Body.Close()
	events := bufio.NewScanner(answer.Body)
	wantEvent(t, events, `{"key":"pears","reply":0}`)
	s.want(200, "", "POST /v1/call?table=counter&key=pears&method=add 13")
	wantEvent(t, events, `"error":"method"`)
	s.want(200, "", "POST /v1/call?table=counter&key=pears&method=add 1")
	wantEvent(t, events, `"reply":14`)
	s.want(400, "only a query", "GET /v1/watch?table=counter&key=pears&method=add&argument=1")
	s.want(400, "not JSON", "GET "+watchPears+"&argument=x")
	s.want(400, "bad argument", "GET "+watchPears+"&argument=1")
	s.want(410, "no_table", "GET /v1/watch?table=absent&key=pears&method=get")

	began := time.Now()
	must(t, s.Shutdown(t.Context()))
	if _, err := io.ReadAll(answer.Body); err != nil || time.Since(began) > 20*time.Second {
		t.Errorf("the stream ended with %v after %v", err, time.Since(began))
	}
}

func TestAWatchEndsWithTheRightToRead(t *testing.T) {
	s := startSite(t, "the-secret-of-this-test")
	admin, grant := s.Client().Admin(), client.Grant{Right: "read", Scope: "counter"}
	token, err := admin.CreateUser(t.Context(), "reader")
	must(t, err)
	s.want(403, "needs a token", "GET "+watchPears)
	s.want(403, "lacks the right", "GET "+watchPears, "Authorization", "Bearer "+token)
	_, err = admin.Grant(t.Context(), "reader", grant)
	must(t, err)
	answer := s.open("GET", watchPears, "Authorization", "Bearer "+token)
	defer answer.Body.Close()
	events := bufio.NewScanner(answer.Body)
	wantEvent(t, events, `"reply":0`)
	_, err = admin.Revoke(t.Context(), "reader", grant)
	must(t, err)
	wantEvent(t, events, `"denied"`)
}
