// Package planner decides where regions go, and when they split and merge. It has no I/O and no clock:
// servers, loads and rules go in, and steps come out, each with its reason in numbers.
//
// A round weighs five things, in this order. No step for one may upset an earlier one, so each step
// lowers one cost and raises none above it, and a steady cluster comes to rest.
//
//  1. rules   nothing on a draining server, and pinned regions in their places
//  2. load    each server's work, against its weight
//  3. bytes   the same for what it holds
//  4. spread  each table over the zones, and .META. over the servers
//  5. count   the number of regions, against the weight
//
// The caller owes it the busy regions of the servers that [Group.ToSurvey] names, and the [Memory] of the last round.
package planner

import (
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/route/keysample"
	"github.com/rootmeta/rootmeta/region"
)

// A Group is servers that can take each other's regions.
type Group struct {
	Servers []Server
	Pins    []Pin
	Limits  Limits
}

// A Server is what one has, and may take.
type Server struct {
	Name, Zone string
	StartCode  uint64
	Weight     float64
	// A Shunned server has lately failed to open a region that was moved to it. One that is Settling has
	// figures that do not yet show the last move. One that was Restarted is not about to be again.
	Draining, Shunned, Settling, Restarted bool
	FailedOpen                             time.Time

	// Load is work a second, of which a plain request is one unit.
	Load  float64
	Bytes uint64
	// Total is the sum of Counts, which is by table. Pinned counts again those under each of the group's pins.
	Total  int
	Counts map[string]int
	Pinned map[int]int
	// Regions are the busy and the large ones. The rest share what load and bytes are left.
	Regions []Region
}

// A Region is one whose figures are known.
type Region struct {
	Route       region.Route
	Load, Rate  float64
	Bytes, Rows uint64
	// These halve its size and its requests. SplitPoints divide its load more finely. Any may be empty.
	SizeSplitKey, RateSplitKey string
	SplitPoints                []keysample.SplitPoint
}

// A Kind is what a step does.
type Kind string

// The kinds of step.
const (
	Split Kind = "split"
	Merge Kind = "merge"
	Move  Kind = "move"
)

// A Step is one change. Steps are made in order, and any may be left out.
type Step struct {
	Kind  Kind
	Table string
	// Key is the boundary that a split makes, or a merge removes.
	Key string
	// A move takes the region with just these Keys, whose Epoch is 0 if an earlier step is to make it. With a Count,
	// it takes so many that are not among the server's known Regions, and are under that Pin, or under NoPin.
	Keys       region.Range
	Epoch      uint64
	Count, Pin int
	From, To   string
	// Load is the work a second that is expected to go along.
	Load   float64
	Reason string
}

// Options say how far a round goes.
type Options struct {
	// RulesOnly leaves all else as it is. Eager acts on one report, and evens out counts to within one.
	RulesOnly, Eager bool
}

// Plan returns the steps of one round, and what to remember for the next.
func (g Group) Plan(memory Memory, options Options) ([]Step, Memory) {
	m := newModel(g)
	m.enforceRules()
	if options.RulesOnly {
		return m.steps, memory
	}
	m.sum()
	next := Memory{}
	for _, p := range m.pools {
		p.evenLoad(memory, next, options.Eager)
		p.evenBytes()
		p.spread()
		p.evenCountsUnlessResting(memory, next, options.Eager)
	}
	return m.steps, next
}

// ToSurvey returns the servers, by index, that a round may take regions from, and a few that it may give large ones to.
func (g Group) ToSurvey() (indexes []int) {
	const receivers = 16
	m := newModel(g)
	for _, n := range m.nodes {
		if n.pool == nil || slices.ContainsFunc(slices.Collect(maps.Keys(n.counts)), func(c class) bool { return n.counts[c] > 0 && !m.rules.allows(c.pin, n.Server) }) {
			indexes = append(indexes, n.index)
		}
	}
	for _, p := range m.pools {
		nodes := p.sortedBy((*node).level)
		hot := p.over(nodes[len(nodes)-1], p.mean, settled)
		for i, n := range nodes {
			if n.Load > 0 && (hot && (i < receivers || n.level() > p.mean) || p.surplus(n) >= 0.5) || p.overBytes(n) {
				indexes = append(indexes, n.index)
			}
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}
