package node

import (
	"time"

	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/engine/objects"
)

// metered tells a server's meter what its methods do, and its metrics if it has any.
type metered struct {
	meter *metrics.Meter
	next  objects.Observer // may be nil
}

func (m metered) Ran(table, method, outcome string, took time.Duration) {
	m.meter.Ran(table, method, outcome, took)
	if m.next != nil {
		m.next.Ran(table, method, outcome, took)
	}
}

func (m metered) Rang(table string, late time.Duration) {
	if m.next != nil {
		m.next.Rang(table, late)
	}
}

func (m metered) Tried(table string, done bool, pending time.Duration, hops uint32) {
	if m.next != nil {
		m.next.Tried(table, done, pending, hops)
	}
}

func (m metered) Pending(table string, pending time.Duration) {
	if m.next != nil {
		m.next.Pending(table, pending)
	}
}

func (m metered) Failed(table string, change int) {
	if m.next != nil {
		m.next.Failed(table, change)
	}
}
