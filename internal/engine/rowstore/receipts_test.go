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
		for i := range 4 * maxLayers {
			whole.put("a", fmt.Sprint(i))
			left, right := whole.split("m", s)
			synctest.Wait()
			whole = left.merge(right)
			synctest.Wait()
		}
		if n := len(whole.layout().Requests); n > 3*maxLayers {
			t.Errorf("the receipts are in %d chunks", n)
		}
	})
}
