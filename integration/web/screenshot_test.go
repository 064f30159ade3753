package web

import (
	"flag"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
)

// With -artifacts, this takes docs/images/status.png.
func TestScreenshot(t *testing.T) {
	if flag.Lookup("test.artifacts").Value.String() != "true" {
		t.Skip("it needs -artifacts")
	}
	b, c := startBrowser(t), startCluster(t)
	_, err := c.admin.Balance(t.Context())
	must(t, err)
	_, err = c.admin.ResumeBalancer(t.Context())
	must(t, err)
	for i := range 12 {
		c.keepWriting(t, fmt.Sprintf("order-%04d", 500*i+242))
	}
	b.prefer("light")
	b.do(chromedp.Navigate(c.url + "/#table=orders&key=order-4242"))
	b.await(`(servers.textContent.match(/(0\.9[6-9]|1\.0[0-4])×/g) ?? []).length === 3 && /[3-4]\d\d/.test(servers.rows[1].cells[2].textContent) && document.querySelectorAll(".bar:empty").length === 0`)
	b.do(chromedp.Click("#run-check"))
	b.awaitText("#check", "No faults")
	b.awaitText("#placement", "would change nothing")
	b.photograph("status")
}
