package state

import (
	"testing"
	"time"
)

func TestRegionIDsRiseWhenTheClockIsSetBackEvenAcrossMasters(t *testing.T) {
	var first, next Counters
	now := time.UnixMilli(1_700_000_000_000)
	parent := first.RegionID("t", now)
	if parent != 1_700_000_000_000 {
		t.Errorf("the first id is %d, not the time", parent)
	}
	next.Raise(first.Drawn())
	if daughter := next.RegionID("t", now.Add(-time.Hour)); daughter != parent+1 {
		t.Errorf("with the clock set back, %d was followed by %d", parent, daughter)
	}
}

func TestNoRaiseOfTheEpochMakesLaterSavepointsUnrestorable(t *testing.T) {
	const maxRestoredNumber = 1 << 52 // the most that a savepoint holds
	var attacked, other Counters
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for epoch := uint64(maxRestoredNumber); epoch > 0; epoch /= 2 {
		_ = attacked.RestoreEpoch(epoch, now) // The highest are refused.
	}
	if err := attacked.RestoreEpoch(uint64(now.UnixMicro()), now); err != nil {
		t.Fatal(err)
	}
	saved := attacked.Epochs(1000)
	if saved > maxRestoredNumber/2 {
		t.Errorf("the epoch is %d, with little room to go on", saved)
	}
	if here, there := attacked.RestoreEpoch(saved, now), other.RestoreEpoch(saved, now.Add(time.Second)); here != nil || there != nil {
		t.Errorf("restoring a later savepoint: %v, and in another cluster %v", here, there)
	}
}
