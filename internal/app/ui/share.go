package ui

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// idleLoad is the load for each server below which a comparison would show only noise, or this page reading an object.
const idleLoad = 25

// A pool is the servers of a group that share a load, as the planner has it: those that one pin has to itself, or all the rest.
type pool struct {
	group string
	pin   int // -1 for the rest
}

// ofMean returns each server's load as a multiple of its share, by name.
//
// It leaves out a server that has no share, such as one that is draining, and a server that is alone in its pool. It also
// leaves out a pool in which users' tables are all but idle: most of that load comes from this page, as it reads the index.
func ofMean(servers []*wire.ServerInfo, pins []*wire.Pin) map[string]float64 {
	pools := map[pool][]*wire.ServerInfo{}
	for _, s := range servers {
		if s.GetState() == gateway.StateUp && s.GetWeight() > 0 {
			p := pool{s.GetGroup(), slices.IndexFunc(pins, func(pin *wire.Pin) bool { return reserves(pin, s) })}
			pools[p] = append(pools[p], s)
		}
	}
	multiples := map[string]float64{}
	for _, members := range pools {
		var load, systemLoad, weight float64
		for _, s := range members {
			load, systemLoad, weight = load+s.GetLoad(), systemLoad+s.GetSystemLoad(), weight+s.GetWeight()
		}
		if len(members) == 1 || load-systemLoad < idleLoad*float64(len(members)) {
			continue
		}
		for _, s := range members {
			multiples[s.GetServer()] = s.GetLoad() / (load * s.GetWeight() / weight)
		}
	}
	return multiples
}

func reserves(pin *wire.Pin, s *wire.ServerInfo) bool {
	return pin.GetAlone() && pin.GetGroup() == s.GetGroup() &&
		(pin.GetServer() == s.GetServer() || pin.GetZone() != "" && pin.GetZone() == s.GetZone())
}
