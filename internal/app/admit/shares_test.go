package admit

import (
	"errors"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestAUserWhoFloodsLeavesRoomForTheNext(t *testing.T) {
	s := NewShares(Limits{Requests: 12})
	// flood makes calls within calls until one is refused, and goes on from there.
	var flood func(user string, depth int, refused func(depth int))
	flood = func(user string, depth int, refused func(int)) {
		_, err := s.Within(user, "", func() (any, error) {
			flood(user, depth+1, refused)
			return nil, nil
		})
		if errors.Is(err, region.ErrUnavailable) {
			refused(depth)
		}
	}
	var got [2]int
	flood("first", 0, func(first int) { flood("second", 0, func(second int) { got = [2]int{first, second} }) })
	if got != [2]int{6, 4} || len(s.users.busy) > 0 {
		t.Errorf("of 12 places two users got %v, and %v are still counted", got, s.users.busy)
	}
}
