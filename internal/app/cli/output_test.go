package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/client"
)

func TestTablesAlignByWidthOnTheScreen(t *testing.T) {
	var text strings.Builder
	o := newOutput(&text)
	o.table("KEY", "VALUE", "NOTE")
	o.cells("東京", "\u202e", "")
	o.cells("a", "", "b")
	if err := o.flush(); err != nil {
		t.Fatal(err)
	}
	want := `
KEY   VALUE         NOTE
東京  \xE2\x80\xAE
a                   b
`
	if text.String() != want[1:] {
		t.Errorf("got\n%s, want%s", &text, want)
	}
}

func TestJSONHoldsNothingThatATerminalWouldObey(t *testing.T) {
	const value = "\u009b2J \x7f \u202e \U000e0001 東京"
	var text strings.Builder
	o := newOutput(&text)
	o.json = true
	o.row(value)
	if err := o.flush(); err != nil {
		t.Fatal(err)
	}
	if want := `"\u009b2J \u007f \u202e \udb40\udc01 東京"` + "\n"; text.String() != want {
		t.Errorf("got %+q", &text)
	}
	var back string
	if err := json.Unmarshal([]byte(text.String()), &back); err != nil || back != value {
		t.Errorf("it reads back as %+q, %v", back, err)
	}
}

func TestALongTableIsWrittenAsItGoes(t *testing.T) {
	var text strings.Builder
	o := newOutput(&text)
	const rows = 100 * pageRows
	for range rows {
		o.cells("some key", "some value")
		if o.err != nil {
			t.Fatal(o.err)
		}
	}
	if held := rows - strings.Count(text.String(), "\n"); held > 5*pageRows {
		t.Errorf("%d rows are still held", held)
	}
}

func TestProgressIsDrawnAndThenCleared(t *testing.T) {
	var screen strings.Builder
	bar := &progress{terminal: &screen, title: "create"}
	bar.show(client.Progress{Waiting: "a \x1b server"})
	bar.show(client.Progress{Done: 25, Total: 100})
	bar.clear()
	for _, want := range []string{`waiting: a \x1B server`, "create", "25/100"} {
		if !strings.Contains(screen.String(), want) || !strings.HasSuffix(screen.String(), "\r\x1b[K") {
			t.Errorf("%q lacks %q, or is not cleared", &screen, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]byteSize{
		"64MiB": 64 << 20, "64m": 64 << 20, "1.5 KiB": 1536, "2MB": 2e6, "10": 10, "10B": 10,
		"": 0, "0": 0, "-1K": 0, "MiB": 0, "1iB": 0, "1XB": 0, "NaN": 0, "1e30": 0,
	} {
		var got byteSize
		if err := got.Set(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
}
