package master

import (
	"testing"
	"time"
)

func TestRegionIDsRiseWhenTheClockIsSetBackEvenAcrossMasters(t *testing.T) {
	var first, next counters
	now := time.UnixMilli(1_700_000_000_000)
	parent := first.regionID("t", now)
	if parent != 1_700_000_000_000 {
		t.Errorf("the first id is %d, not the time", parent)
	}
	next.raise(first.drawn())
	if daughter := next.regionID("t", now.Add(-time.Hour)); daughter != parent+1 {
		t.Errorf("with the clock set back, %d was followed by %d", parent, daughter)
	}
}
