package soak

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

var layoutChanged = regexp.MustCompile(`msg="layout changed".* kind=(\w+) table=(\S+)`)

func (c *campaign) summarize(seed uint64) {
	var text strings.Builder
	line := func(name string, format string, args ...any) {
		fmt.Fprintf(&text, "\n%-30s %s", name, fmt.Sprintf(format, args...))
	}
	line("faults that bit", "%d, of which %d in pairs", c.total, 2*c.pairs)
	for _, k := range c.kinds {
		line("  "+k.name, "%d (and %d that did not)", c.bitten[k.name], c.missed[k.name])
	}
	var spoiled int64
	for _, m := range c.members() {
		spoiled += m.syncs.spoiled.Load()
	}
	w := c.work
	line("syncs failed or delayed", "%d", spoiled)
	line("linearizable operations", "%d", w.history.Len())
	line("calls of objects", "%d", w.calls.Len())
	line("routes, replies watched", "%d, %d", w.routeWatcher.Events(), w.counterWatcher.Events())
	line("orders to the bank", "%d", w.bank.Orders())
	line("write-once rows kept", "%d", w.ledger.acknowledged.Load())
	line("savepoints, restores", "%d, %d", w.savepoints.Load(), w.restores.Load())
	line("migrations", "%d", w.migrations.Load())
	line("requests refused", "%d", w.refusals.Load())
	changes := c.loggedChanges()
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		line(name, "%d", changes[name])
	}
	for i, g := range c.samples[0] {
		early, late := c.levels(i)
		line(g.name, "%d early, %d late", early.value, late.value)
	}
	c.t.Logf("seed %d on %s, in %v:%s", seed, c.kind, time.Since(c.began).Round(time.Second), &text)
}

// loggedChanges counts the changes of layout that the masters have logged, by kind and level.
func (c *campaign) loggedChanges() map[string]int {
	changes := map[string]int{}
	for _, p := range c.fleet.Processes {
		for _, match := range layoutChanged.FindAllStringSubmatch(p.Log(), -1) {
			level := "tables"
			if region.IsIndex(match[2]) {
				level = "the index"
			}
			changes[match[1]+" in "+level]++
		}
	}
	return changes
}
