package main

import "testing"

func TestARowIsJudgedInTheDirectionOfItsTarget(t *testing.T) {
	for _, c := range []struct {
		row            row
		ratio, verdict string
	}{
		{row{"", seconds, 1, 8, "peer", asFast(8)}, "8.00× as fast", "met"},
		{row{"", seconds, 8, 1, "peer", asFast(8)}, "0.125× as fast", "MISSED"},
		{row{"", seconds, 1.3, 1, "peer", atMost(1.25)}, "1.30×", "MISSED"},
		{row{"", perSecond, 30, 20, "peer", atLeast(1.5)}, "1.50×", "met"},
		{row{"", perSecond, 30, 20, "peer", target{}}, "1.50×", ""},
		{limited("", digits, 0, 0), "", "met"},
		{limited("", digits, 1, 0), "", "MISSED"},
	} {
		if ratio, _, verdict := c.row.judge(); ratio != c.ratio || verdict != c.verdict {
			t.Errorf("%v beside %v with %+v: got %q %q, want %q %q", c.row.ours, c.row.theirs, c.row.target, ratio, verdict, c.ratio, c.verdict)
		}
	}
}
