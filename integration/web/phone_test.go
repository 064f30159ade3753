package web

import (
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// tap touches the middle of an element, once that is in view. It leaves the element's distance from the screen's top in tappedAt.
// If the element moves meanwhile, as when a notice appears above it, the page is not told of that touch, and another follows.
func (b browser) tap(selector string) {
	b.Helper()
	const maxTouches = 10
	for range maxTouches {
		if b.touch(selector) {
			return
		}
	}
	b.Fatalf("%s keeps moving", selector)
}

func (b browser) touch(selector string) (landed bool) {
	b.Helper()
	b.await(`(window.tapped = document.querySelector(%s))`, selector)
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]float64](`{
		tapped.scrollIntoView({block: "center"});
		const box = tapped.getBoundingClientRect();
		window.tappedAt = box.top;
		window.landed = undefined;
		addEventListener("click", (event) => {
			window.landed = Math.abs(tapped.getBoundingClientRect().top - box.top) < 1;
			if (!landed) event.stopPropagation();
		}, {capture: true, once: true});
		[box.left + box.width / 2, box.top + box.height / 2];
	}`))
	must(b.T, err)
	for _, event := range []input.DispatchTouchEventParams{
		{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: at[0], Y: at[1]}}},
		{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
	} {
		_, err = chromedp.Call(b.ctx, input.DispatchTouchEvent, event)
		must(b.T, err)
	}
	b.await(`landed !== undefined`)
	landed, err = chromedp.Run(b.ctx, chromedp.Evaluate[bool](`landed`))
	must(b.T, err)
	return landed
}

func TestThePageOnAPhone(t *testing.T) {
	t.Parallel()
	b, c := startBrowser(t), startCluster(t)
	b.do(chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile, chromedp.EmulateTouch),
		chromedp.Navigate(c.url+"/#table=orders&key=order-4242"))
	orders, events := barOf("orders"), barOf("events")

	b.run("bars have keys, which fit and stand at the start of their regions", func(b browser) {
		b.awaitText(orders+" .axis", "startorder-2000order-4000")
		b.awaitText("#path .axis", "order-")
		b.awaitText(events+" .axis", "start")
		b.expect(`Math.abs(document.querySelector(%s).offsetLeft - document.querySelector(%s).offsetLeft) < 3`,
			orders+" .tick:nth-child(2)", orders+" .bucket:nth-child(5)")
		b.expect(`[...document.querySelectorAll(".tick")].every((tick) => tick.scrollWidth <= tick.clientWidth) && document.documentElement.scrollWidth <= 360`)
	})

	b.run("long keys are cut where they differ", func(b browser) {
		b.await(`(import("./assets/axis.js").then(({ticksFor}) => {
			const buckets = ["0042", "0057", "0100"].map((n) => ({start: "customers/europe/" + n + "/invoices/2031"}));
			window.ticks = ticksFor({buckets}, 300).map((tick) => tick.textContent).join(" ");
		}), /^….*0042.*… ….*0057.*… ….*0100.*…$/.test(window.ticks))`)
	})

	b.run("a tap tells a region's range on the spot", func(b browser) {
		b.tap(orders + " .bucket:nth-child(3)")
		b.awaitText("#verdict", "order-1000 of orders")
		b.awaitText(orders+" .caption", "from order-1000 to order-1500")
		b.expect(`Math.abs(tapped.getBoundingClientRect().top - tappedAt) < 40`)
		b.photograph("phone")
		b.tap(orders + " .to-path")
		b.await(`verdict.getBoundingClientRect().top > 0`)
	})

	b.run("the picture of a stopped node is faded once, and outlasts taps", func(b browser) {
		b.awaitText(".tree", "orders,order-1000,")
		c.Crash()
		b.awaitText("#notices", "This page is out of date")
		b.tap(orders + " .bucket:nth-child(7)")
		b.awaitText("#path-note", "order-3000 of orders cannot be traced")
		b.expect(`verdict.textContent.startsWith("order-1000 of orders") && document.querySelector("#path .server") && document.querySelector(".tree")`)
		b.tap(events + " .bucket:nth-child(7)")
		b.awaitText(events+" .caption", "32 regions")
		b.await(`document.querySelector(%s)`, events+" .bar.old .bucket")
		b.expect(`[...document.querySelectorAll("main .old")].every((part) => getComputedStyle(part).opacity === "1")`)
		b.photograph("stopped")
	})
}
