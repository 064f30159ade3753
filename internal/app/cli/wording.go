package cli

import (
	"cmp"
	"math"
	"strconv"
	"time"
)

func number(n uint64) string { return strconv.FormatUint(n, 10) }

// counted returns "1 region" or "2 regions".
func counted(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// A rate is requests a second, shown to a tenth.
type rate float64

func rateOf(perSecond float64) rate { return rate(math.Round(perSecond*10) / 10) }

func (r rate) String() string { return strconv.FormatFloat(float64(r), 'f', -1, 64) + "/s" }

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z07:00") }

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

func orStart(key string) string { return cmp.Or(key, "(start)") }

func orEnd(key string) string { return cmp.Or(key, "(end)") }
