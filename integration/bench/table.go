package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"text/tabwriter"
)

// A row compares one of rootmeta's figures with a peer's, a baseline or a limit.
type row struct {
	work         string
	unit         unit
	ours, theirs float64
	beside       string // what theirs is; empty if the figure stands alone
	target       target
}

// A target bounds the ratio of a row's figures. The zero value only has the ratio shown.
type target struct {
	least, most float64
	speedup     bool // the figures are times, and the ratio is theirs to ours
}

func atMost(ratio float64) target  { return target{most: ratio} }
func atLeast(ratio float64) target { return target{least: ratio} }
func asFast(times float64) target  { return target{least: times, speedup: true} }

// tenfold is what ten times the regions or rows may cost.
var tenfold = atMost(15)

// limited returns the row of a figure that has a fixed limit.
func limited(work string, u unit, figure, limit float64) row {
	return row{work, u, figure, limit, "the limit", atMost(1)}
}

// judge returns the last three cells of a row.
func (r row) judge() (ratio, bound, verdict string) {
	if r.beside == "" {
		return "", "", ""
	}
	over, under, suffix := r.ours, r.theirs, "×"
	if r.target.speedup {
		over, under, suffix = under, over, "× as fast"
	}
	if under > 0 {
		ratio = digits(over/under) + suffix
	}
	var met bool
	switch {
	case r.target.least > 0:
		bound, met = fmt.Sprintf("≥ %.3g×", r.target.least), over >= under*r.target.least
	case r.target.most > 0:
		bound, met = fmt.Sprintf("≤ %.3g×", r.target.most), over <= under*r.target.most
	default:
		return ratio, "", ""
	}
	if met {
		return ratio, bound, "met"
	}
	return ratio, bound, "MISSED"
}

func printTable(out io.Writer, rows []row, s settings) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "work\trootmeta\tbeside\t\tratio\ttarget\tresult")
	verdicts := map[string]int{}
	for _, r := range rows {
		theirs := ""
		if r.beside != "" {
			theirs = r.unit(r.theirs)
		}
		ratio, bound, verdict := r.judge()
		verdicts[verdict]++
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", r.work, r.unit(r.ours), theirs, r.beside, ratio, bound, verdict)
	}
	fmt.Fprintf(w, "\n%d met, %d missed.\n", verdicts["met"], verdicts["MISSED"])
	if s.quick {
		fmt.Fprintln(w, "This was a quick run: its figures and results mean nothing.")
	}
	if s.profiles != "" {
		fmt.Fprintf(w, "Profiling slowed rootmeta's side. To add up a measure's turns: go tool pprof -top %s/NAME.*.pprof\n", s.profiles)
	}
	_ = w.Flush() // There is nowhere else to say it.
}

// A unit shows a figure.
type unit func(float64) string

func seconds(s float64) string {
	switch {
	case s < 1e-6:
		return digits(s*1e9) + " ns"
	case s < 1e-3:
		return digits(s*1e6) + " µs"
	case s < 1:
		return digits(s*1e3) + " ms"
	}
	return digits(s) + " s"
}

func perSecond(rate float64) string { return digits(rate) + "/s" }

func byteSize(n float64) string {
	if n < 1<<20 {
		return digits(n) + " B"
	}
	return digits(n/(1<<20)) + " MiB"
}

// digits shows at least three significant digits.
func digits(x float64) string {
	if x >= 100 || x <= 0 {
		return commas(int(math.Round(x)))
	}
	return strconv.FormatFloat(x, 'f', 2-int(math.Floor(math.Log10(x))), 64)
}

func commas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return commas(n) + " " + noun + "s"
}
