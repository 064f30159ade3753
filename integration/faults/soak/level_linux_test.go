package soak

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// minSamples is how many checks it takes to tell a slope from noise.
	minSamples = 8
	// The store is meant to keep, in two images, a row or a receipt for each write or call, and for each change
	// a few events of the history and one of the audit trail. Their limits are beyond a campaign.
	writeBytes, changeBytes, auditBytes = 64, 1 << 10, 384
	// With a death every few seconds, nearly every change retires a shard that has to keep its fence.
	changeFences = 4
	// An order to the bank leaves a receipt, and one in ten leaves failed messages, which are kept.
	orderWrites = 3
	// maxSpareBytes is the 128 MiB of garbage that docs/limits.md allows, and the tenth that Go's runtime keeps beyond its goal.
	maxSpareBytes = 128 << 20 * 11 / 10
)

// A gauge is something that has to stay level.
type gauge struct {
	name  string
	value int64
	// slack is by how much it may rise, besides a quarter.
	slack int64
	// earned is how much the work so far is meant to have added to it.
	earned int64
}

// A sample is the gauges at one check, always in the same order.
type sample []gauge

func (s sample) String() string {
	var parts []string
	for _, g := range s {
		parts = append(parts, fmt.Sprint(g.name, " ", g.value))
	}
	return strings.Join(parts, ", ")
}

func (c *campaign) measure() (s sample) {
	for _, m := range c.members() {
		if m.elder {
			s = append(s, c.measureMember(m)...)
		}
	}
	return append(s, c.measureStore()...)
}

func (c *campaign) measureMember(m *member) []gauge {
	// The heap in /metrics would include the garbage of writing this. The profile's own is from just after the collection.
	profile, _, err := m.get(c.t.Context(), "/debug/pprof/heap?gc=1&debug=1")
	must(c.t, err)
	must(c.t, os.WriteFile(filepath.Join(c.fleet.LogDir, fmt.Sprintf("%s.%02d.heap", m.name, len(c.samples))), []byte(profile), 0o600))
	metrics, _, err := m.get(c.t.Context(), "/metrics")
	must(c.t, err)
	figure := func(text, name string) int64 {
		match := regexp.MustCompile(`(?m)^` + name + `(?:\{.*\})? (.*)$`).FindStringSubmatch(text)
		if match == nil {
			c.t.Fatalf("%s does not give %s", m.name, name)
		}
		value, err := strconv.ParseFloat(match[1], 64)
		must(c.t, err)
		return int64(value)
	}
	// A busy process lets garbage gather, at any time. That has a bound of its own, and the rest has to stay level.
	live := figure(profile, "# HeapAlloc =")
	spare := figure(metrics, "go_memstats_heap_sys_bytes") - figure(metrics, "go_memstats_heap_released_bytes") - live
	if spare > maxSpareBytes {
		c.t.Errorf("%s keeps %d MiB of heap beyond the %d MiB that are live", m.name, spare>>20, live>>20)
	}
	resident := figure(metrics, "process_resident_memory_bytes")
	return []gauge{
		{string(m.name) + " goroutines", figure(metrics, "go_goroutines"), 15, 0},
		{string(m.name) + " descriptors", figure(metrics, "process_open_fds"), 8, 0},
		{string(m.name) + " heap KiB", live >> 10, 2 << 10, 0},
		{string(m.name) + " resident KiB less spare heap", (resident - spare) >> 10, 16 << 10, 0},
	}
}

// measureStore counts apart the fences, which outlast a death for good, and the history and the
// catalog, whose rings of events no campaign fills.
func (c *campaign) measureStore() []gauge {
	sizes, fences := c.listStore()
	var bytes, historyBytes, catalogBytes, events int64
	for name, size := range sizes {
		switch {
		case strings.HasPrefix(name, "shards/history/"):
			historyBytes += size
		case strings.HasPrefix(name, "shards/catalog/"):
			catalogBytes += size
		default:
			bytes += size
		}
	}
	for _, n := range c.loggedChanges() {
		events += int64(n)
	}
	writes := int64(c.work.history.Len()+c.work.calls.Len()) + c.work.ledger.acknowledged.Load() + orderWrites*c.work.bank.Orders()
	return []gauge{
		{"store files", int64(len(sizes)), 100, 0},
		{"store fences", int64(len(fences)), 100, events * changeFences},
		{"store KiB", bytes >> 10, 512, writes * writeBytes >> 10},
		{"history KiB", historyBytes >> 10, 256, events * changeBytes >> 10},
		{"catalog KiB", catalogBytes >> 10, 128, events * auditBytes >> 10},
	}
}

// levels returns the median of a gauge over the second quarter of the campaign, when it has warmed up, and over the last.
func (c *campaign) levels(i int) (early, late gauge) {
	median := func(samples []sample) gauge {
		sorted := slices.SortedFunc(slices.Values(samples), func(a, b sample) int { return cmp.Compare(a[i].value, b[i].value) })
		return sorted[len(sorted)/2][i]
	}
	n := len(c.samples)
	return median(c.samples[n/4 : n/2+1]), median(c.samples[n*3/4:])
}

func (c *campaign) expectLevel() {
	if len(c.samples) < minSamples {
		c.t.Logf("levels are judged only after %d faults on a store", minSamples*windowFaults)
		return
	}
	for i, g := range c.samples[len(c.samples)-1] {
		if early, late := c.levels(i); late.value > early.value*5/4+g.slack+late.earned-early.earned {
			c.t.Errorf("%s rose from %d to %d", g.name, early.value, late.value)
		}
	}
}
