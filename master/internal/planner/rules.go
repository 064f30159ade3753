package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// NoPin stands for the index of a pin, for a region that is under none.
const NoPin = -1

// A Pin keeps the regions that start within some keys on one server, or in one zone.
type Pin struct {
	Table        string
	Keys         region.Range
	Server, Zone string
	// Alone keeps all other regions off that place.
	Alone bool
}

// Place names where the pin is.
func (p Pin) Place() string {
	if p.Zone != "" {
		return "zone " + p.Zone
	}
	return region.Escape(p.Server)
}

func (p Pin) admits(s *Server) bool { return s.Name == p.Server || p.Zone != "" && s.Zone == p.Zone }

// PinOf returns the index of the pin that a region is under, or [NoPin].
func (g Group) PinOf(r region.Region) int {
	return slices.IndexFunc(g.Pins, func(p Pin) bool { return p.Table == r.Table && p.Keys.Contains(r.Start) })
}

// Forbids says which rule keeps a region off a server, if any does.
func (g Group) Forbids(r region.Region, server string) string {
	i := slices.IndexFunc(g.Servers, func(s Server) bool { return s.Name == server })
	if i < 0 {
		return ""
	}
	return newRules(g).objection(g.PinOf(r), &g.Servers[i])
}

// rules are a group's pins and drains, as far as they can be kept. One gives way rather than leave a region with no server.
type rules struct {
	pins     []Pin
	inForce  []bool
	reserved map[string]int // the pin that has each server to itself
	staying  int            // servers that are not draining
}

func newRules(g Group) rules {
	r := rules{pins: g.Pins, inForce: make([]bool, len(g.Pins)), reserved: map[string]int{}}
	for i := range g.Servers {
		s := &g.Servers[i]
		if s.Draining {
			continue
		}
		r.staying++
		for n, p := range g.Pins {
			if p.admits(s) {
				if r.inForce[n] = true; p.Alone {
					r.reserved[s.Name] = n
				}
			}
		}
	}
	if len(r.reserved) == r.staying {
		clear(r.reserved)
	}
	return r
}

func (r rules) binds(pin int) bool { return pin != NoPin && r.inForce[pin] }

func (r rules) allows(pin int, s *Server) bool {
	if s.Draining && r.staying > 0 {
		return false
	}
	if r.binds(pin) {
		return r.pins[pin].admits(s)
	}
	_, reserved := r.reserved[s.Name]
	return !reserved
}

func (r rules) objection(pin int, s *Server) string {
	switch {
	case r.allows(pin, s):
		return ""
	case s.Draining:
		return region.Escape(s.Name) + " is draining"
	case r.binds(pin):
		return "it is pinned to " + r.pins[pin].Place()
	}
	return fmt.Sprintf("%s is kept for %s alone", region.Escape(s.Name), r.pins[r.reserved[s.Name]].Table)
}

// enforceRules moves each region that may not be where it is: busy ones by their load, and the rest by count.
func (m *model) enforceRules() {
	for _, from := range m.nodes {
		targets := func(c class) []*node {
			return slices.DeleteFunc(slices.Clone(m.nodes), func(n *node) bool { return !m.takes(n, c) })
		}
		for _, r := range from.regions {
			if why := m.rules.objection(r.pin, from.Server); why != "" && r.on == from && r.Load >= m.floor/negligible {
				if all := targets(r.class); len(all) > 0 {
					m.move(r, slices.MinFunc(all, func(a, b *node) int { return cmp.Compare((a.load+r.Load)/a.appeal(), (b.load+r.Load)/b.appeal()) }), why)
				}
			}
		}
		for _, c := range from.classes() {
			if why := m.rules.objection(c.pin, from.Server); why != "" {
				m.deal(from, c, targets(c), why)
			}
		}
	}
}

// deal gives out all that a server has of a class, each to whoever then has fewest.
func (m *model) deal(from *node, c class, targets []*node, reason string) {
	if len(targets) == 0 {
		return
	}
	given := map[*node]int{}
	fewest := func() *node {
		fill := func(n *node) float64 { return (float64(n.total+given[n]) + 0.5) / n.appeal() }
		return slices.MinFunc(targets, func(a, b *node) int { return cmp.Compare(fill(a), fill(b)) })
	}
	for _, r := range from.regions {
		if r.on == from && r.class == c {
			m.move(r, fewest(), reason)
		}
	}
	for range from.unknown[c] {
		given[fewest()]++
	}
	for _, to := range targets {
		m.transfer(from, to, c, given[to], reason)
	}
}
