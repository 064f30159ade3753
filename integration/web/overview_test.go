package web

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

func TestTheFirstScreenInChromium(t *testing.T) {
	t.Parallel()
	b, c, ctx := startBrowser(t), startCluster(t), t.Context()
	must(t, c.admin.CreateTable(ctx, "gone", client.TableSpec{}))
	must(t, c.admin.CreateView(ctx, "abandoned", "gone", region.Range{}))
	must(t, c.admin.DropTable(ctx, "gone"))
	must(t, c.admin.CreateView(ctx, "april", "orders", region.Range{Start: "order-4100"}))
	b.do(chromedp.Navigate(c.url))

	b.run("it opens on a table, and a view has a first key too", func(b browser) {
		b.awaitText("#verdict", "The first key of events is on")
		b.trace("april", "")
		b.awaitText("#verdict", "The first key of april, a view of orders, is on")
		b.awaitText(".tree", c.owner(b.T, "orders", "order-4100").Name())
	})

	b.run("a paused balancer is shown", func(b browser) {
		b.awaitText("#placement", "The balancer is paused")
		b.await(`document.querySelector("#paused").checkVisibility()`)
	})

	const loads = `[...document.querySelectorAll("#servers tr:has(.server)")].map((row) => Number(row.cells[3].firstChild?.data.replace(",", "")))`
	b.run("load on the index alone is shown, and compared with nothing", func(b browser) {
		for range 16 { // On a busy machine, a few callers would not reach the load that is awaited.
			repeat(b.T, func() { // It reads the index, as the page does.
				for range c.client.Table("orders").Routes(b.Context(), region.Prefix("order-1000")) {
					break
				}
			})
		}
		b.await(`Math.max(...` + loads + `) > 100`)
		b.expect(`!document.querySelector("#servers").textContent.includes("×")`)
	})

	b.run("an old check has no say in the header", func(b browser) {
		must(b.T, c.admin.CreateTable(ctx, "docs", client.TableSpec{Group: "editors"}))
		b.awaitText("#health.bad", "Not healthy")
		b.do(chromedp.Click("#run-check"))
		b.awaitText("#check", "Found 1 fault")
		must(b.T, c.admin.DropTable(ctx, "docs"))
		b.awaitText("#health.good", "3 region servers up")
		b.awaitText("#check", "Found 1 fault at")
	})

	b.run("the mean is of the loads that are shown, and leaves out a drained server", func(b browser) {
		_, err := c.admin.Drain(ctx, c.Addresses()[1])
		must(b.T, err)
		_, err = c.admin.ResumeBalancer(ctx)
		must(b.T, err)
		for i := range 4 {
			c.keepWriting(b.T, fmt.Sprintf("order-%04d", 500*i))
		}
		b.awaitText("#servers", "draining")
		b.await(`(([a, b, third]) => b && !third && Math.abs(a.times - 2 * a.load / (a.load + b.load)) < 0.03)(
			[...document.querySelectorAll("#servers tr:not(:has(.tag)) .of-mean")].map((p) => ({times: parseFloat(p.textContent), load: Number(p.parentNode.firstChild.data.replace(",", ""))})))`)
		b.expect(`!document.querySelector("#servers tr:has(.tag) .of-mean")`)
		b.photograph("drained")
		b.await(`!document.querySelector("#paused").checkVisibility() && !placement.textContent.includes("paused")`)
	})
}
