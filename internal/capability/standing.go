package capability

import (
	"github.com/rootmeta/rootmeta/region"
)

const minWeight, maxWeight = 0.01, 1000

// CheckStanding refuses a server's zone or weight. Either may be unset.
func CheckStanding(zone string, weight float64) error {
	if inRange := minWeight <= weight && weight <= maxWeight; weight != 0 && !inRange {
		return region.Errorf(region.ErrInvalid, "the weight is %v; it must be from %v to %v", weight, minWeight, maxWeight)
	}
	if zone == "" {
		return nil
	}
	return region.CheckName("zone", zone)
}
