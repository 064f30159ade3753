package rowstore

import (
	"fmt"
	"testing"
	"testing/synctest"
)

func TestReceiptsDoNotPileUpInARegionThatIsOftenReshapedAndSeldomWritten(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		s := c.start()
		whole := s.open(c.region("t", "", ""))
		for i := range 4 * mostLayers {
			whole.put("a", fmt.Sprint(i))
			left, right := whole.split("m", s)
			synctest.Wait()
			whole = left.merge(right)
			synctest.Wait()
		}
		if n := len(s.rows.slot(whole.route).state.current.Load().layout.requests); n > 3*mostLayers {
			t.Errorf("the receipts are in %d chunks", n)
		}
	})
}
