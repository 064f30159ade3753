package web

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
)

// startChat runs the example for the pages of one origin, and returns the address of its API.
func startChat(t *testing.T, origin string) string {
	dir, api := t.TempDir(), fixture.FreeAddress(t)
	program := filepath.Join(dir, "chat")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-ldflags=-s -w", "-o", program, "./examples/objects/chat").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	chat := exec.CommandContext(t.Context(), program, "standalone", "--servers", "1", "--listen", "127.0.0.1:0", "--api", api, "--api-origin", origin)
	chat.Dir, chat.Env, chat.Stderr = dir, append(chat.Environ(), "TMPDIR="+dir), t.Output()
	must(t, chat.Start())
	t.Cleanup(func() { _ = chat.Wait() }) // The end of the test has killed it.
	harness.Eventually(t, "the chat to answer", func() bool {
		return post(t, "http://"+api+"/v1/call?table=user&key=ann&method=unread", "") &&
			post(t, "http://"+api+"/v1/call?table=room&key=games&method=join", `"ann"`)
	})
	return "http://" + api
}

func post(t *testing.T, url, body string) (ok bool) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	must(t, err)
	reply, err := http.DefaultClient.Do(request)
	return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
}

// submit fills in a form's fields, which are given as selectors and values, and sends it.
func (b browser) submit(form string, fields ...string) {
	b.Helper()
	b.await(`document.querySelector(%s)?.onsubmit`, form)
	for ; len(fields) > 0; fields = fields[2:] {
		b.await(`document.querySelector(%s).value = %s`, fields[0], fields[1])
	}
	b.await(`document.querySelector(%s).requestSubmit() ?? true`, form)
}

func TestTwoTabsChat(t *testing.T) {
	fixture.SkipIfShort(t)
	t.Parallel()
	files := http.FileServer(http.Dir("../../examples/objects/chat/page"))
	named, other := httptest.NewServer(files), httptest.NewServer(files)
	t.Cleanup(named.Close)
	t.Cleanup(other.Close)
	ann := startBrowser(t)
	api := startChat(t, named.URL)
	tab, closeTab := chromedp.NewContext(ann.ctx)
	t.Cleanup(closeTab)
	must(t, chromedp.Do(tab, chromedp.Navigate(named.URL)))
	bob := browser{t, tab}

	ann.do(chromedp.Navigate(named.URL))
	ann.submit("#enter", "#api", api, "#user", "ann")
	bob.submit("#enter", "#api", api, "#user", "bob", "#token", "any token needs a preflight")
	ann.awaitText("#members", "ann, bob")
	ann.submit("#say", "#text", "<b>hello</b>")
	bob.awaitText("#lines", "ann: <b>hello</b>")
	bob.submit("#say", "#text", "héllo")
	ann.awaitText("#lines", "bob: héllo")

	bob.do(chromedp.Navigate(named.URL))
	bob.submit("#enter", "#api", api, "#user", "bob", "#room", "games")
	bob.awaitText("#members", "In games: ann, bob")
	bob.submit("#say", "#text", "chess?")
	ann.awaitText("#unread", "1 unread in games")

	bob.do(chromedp.Navigate(other.URL))
	bob.submit("#enter", "#api", api, "#user", "eve")
	bob.awaitText("#trouble", "Failed to fetch")
	ann.submit("#say", "#text", "alone?")
	ann.await(`document.querySelector("#lines").textContent.includes("alone?") && !document.body.textContent.includes("eve")`)
}
