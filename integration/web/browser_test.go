package web

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
)

const browserPatience = 40 * time.Second

// A browser is one tab of a real Chromium.
type browser struct {
	*testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) browser {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(fixture.Chromium(t)), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.StartTimeout(browserPatience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // As root it does not start otherwise.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	}
	for _, name := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1240, 900)); err != nil {
		t.Fatal(err)
	}
	return browser{t, ctx}
}

func (b browser) run(name string, test func(browser)) {
	b.Run(name, func(t *testing.T) { test(browser{t, b.ctx}) })
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, browserPatience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

// await waits until a JavaScript expression is true. Each %s in it stands for one of the texts, quoted.
func (b browser) await(expression string, texts ...string) {
	b.Helper()
	b.within(browserPatience, expression, texts)
}

// expect is await for what must be true already.
func (b browser) expect(expression string, texts ...string) {
	b.Helper()
	b.within(0, expression, texts)
}

func (b browser) within(patience time.Duration, expression string, texts []string) {
	b.Helper()
	quoted := make([]any, len(texts))
	for i, text := range texts {
		quoted[i], _ = json.Marshal(text)
	}
	expression = fmt.Sprintf(expression, quoted...)
	// chromedp.Poll compiles its argument inside the page, which the page's policy forbids.
	script := fmt.Sprintf(`new Promise((resolve) => {
		const deadline = Date.now() + %d;
		const look = () => (%s) ? resolve("") : Date.now() >= deadline ? resolve("the page says:\n" + document.body.innerText) : setTimeout(look, 20);
		look();
	})`, patience.Milliseconds(), expression)
	if complaint, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise)); complaint != "" || err != nil {
		b.Fatalf("waiting for %s: %v; %s", expression, err, complaint)
	}
}

func (b browser) awaitText(selector, text string) {
	b.Helper()
	b.await(`document.querySelector(%s)?.textContent.includes(%s)`, selector, text)
}

func (b browser) prefer(scheme string) {
	b.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.Fatal(err)
	}
}

// photograph saves the whole page among the test's artifacts, if -artifacts asks for them.
func (b browser) photograph(name string) {
	b.Helper()
	if flag.Lookup("test.artifacts").Value.String() != "true" {
		return
	}
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(b.ArtifactDir(), name+".png"), image, 0o666)
	}
	if err != nil {
		b.Fatal(err)
	}
}
