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

func TestNoRaiseOfTheEpochMakesLaterSavepointsUnrestorable(t *testing.T) {
	var attacked, other counters
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for epoch := uint64(mostRestoredNumber); epoch > 0; epoch /= 2 {
		_ = attacked.restoreEpoch(epoch, now) // The highest are refused.
	}
	if err := attacked.restoreEpoch(uint64(now.UnixMicro()), now); err != nil {
		t.Fatal(err)
	}
	saved := attacked.epochs(1000)
	if saved > mostRestoredNumber/2 {
		t.Errorf("the epoch is %d, with little room to go on", saved)
	}
	if here, there := attacked.restoreEpoch(saved, now), other.restoreEpoch(saved, now.Add(time.Second)); here != nil || there != nil {
		t.Errorf("restoring a later savepoint: %v, and in another cluster %v", here, there)
	}
}
