package trail

import (
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
)

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func TestEventsOfOneInstantKeepTheirOrder(t *testing.T) {
	var trail Trail
	previous := ""
	for _, now := range []time.Time{noon, noon, noon.Add(-time.Millisecond), noon, noon.Add(time.Millisecond)} {
		key := trail.stamp(&wire.AuditEvent{}, now)
		if key <= previous {
			t.Errorf("at %v, %s came after %s", now, key, previous)
		}
		previous = key
	}
}

func TestEventsAreDatedRightlyOnceAFastClockIsSetRight(t *testing.T) {
	for _, ahead := range []time.Duration{5 * time.Second, 2 * time.Hour, 400 * 24 * time.Hour} {
		var trail Trail
		trail.stamp(&wire.AuditEvent{}, noon.Add(ahead))
		var first, second wire.AuditEvent
		if trail.stamp(&first, noon) >= trail.stamp(&second, noon) {
			t.Errorf("after a clock %v ahead, two events are out of order", ahead)
		}
		if first.GetTime() != noon.UnixMilli() || second.GetTime() != noon.UnixMilli() {
			t.Errorf("after a clock %v ahead: got %d and %d, want %d", ahead, first.GetTime(), second.GetTime(), noon.UnixMilli())
		}
	}
}
