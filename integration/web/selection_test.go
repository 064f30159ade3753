package web

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/rootmeta/rootmeta/client"
)

// choose selects the text of an element, as a reader would to copy it.
func (b browser) choose(selector string) {
	b.Helper()
	b.await(`document.querySelector(%s)`, selector)
	b.await(`(getSelection().selectAllChildren(document.querySelector(%s)), window.chosen = String(getSelection()))`, selector)
}

// stillChosen also checks that the text is in the element that a selector finds now.
func (b browser) stillChosen(selector string) {
	b.Helper()
	b.expect(`String(getSelection()) === chosen && document.querySelector(%s).contains(getSelection().anchorNode)`, selector)
}

func (b browser) chooseNothing() {
	b.Helper()
	b.await(`(getSelection().removeAllRanges(), !document.querySelector("[data-held]"))`)
}

func TestSelectedTextInChromium(t *testing.T) {
	t.Parallel()
	b, c, ctx := startBrowser(t), startCluster(t), t.Context()
	const key = "order-4242"
	split := func(b browser, at string) {
		_, err := c.admin.Split(ctx, "orders", at)
		must(b.T, err)
	}
	b.do(chromedp.Navigate(c.url + "/#table=orders&key=" + key))

	b.run("a name goes down the ancestry, and stays selected", func(b browser) {
		b.choose(".tree code")
		split(b, "order-4100")
		b.awaitText(".tree code", c.owner(b.T, "orders", key).Name())
		b.stillChosen(".tree .tree code")
	})

	b.run("an event goes down the history, and stays selected", func(b browser) {
		b.choose(".event")
		_, err := c.admin.Move(ctx, "orders", key, c.otherThan(c.owner(b.T, "orders", key).Server))
		must(b.T, err)
		b.awaitText(".event", "move")
		b.stillChosen(".event:nth-child(2)")
	})

	b.run("a part whose selected text would go is held, says so, and then catches up", func(b browser) {
		for i, selector := range []string{".level:nth-child(3) .long", "#history"} {
			at := fmt.Sprint("order-420", i)
			b.choose(selector)
			split(b, at)
			b.awaitText("#verdict", "runs from "+at)
			b.await(`document.querySelector(%s).closest("[data-held]") && document.querySelector("#held-note").checkVisibility()`, selector)
			b.stillChosen(selector)
			b.photograph("held")
			b.chooseNothing()
			b.awaitText(selector, c.owner(b.T, "orders", key).Name())
		}
	})

	b.run("tracing another key ends the selection", func(b browser) {
		b.choose("#verdict code")
		b.do(chromedp.Evaluate[chromedp.Void](`location.hash = "table=orders&key=a"`))
		b.awaitText("#verdict", "a of orders")
	})

	b.run("new tables crowd out none that has the focus or selected text", func(b browser) {
		b.do(chromedp.Focus(barOf(".HISTORY.") + " .bar"))
		b.choose(barOf(".CATALOG.") + " h3")
		for i := range 12 {
			must(b.T, c.admin.CreateTable(ctx, fmt.Sprintf("a%02d", i), client.TableSpec{}))
		}
		b.awaitText(barOf("a11"), "1 region")
		b.stillChosen(barOf(".CATALOG."))
		b.expect(`document.activeElement.closest(%s)`, barOf(".HISTORY."))
	})
}
