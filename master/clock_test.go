package master

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
)

func TestWhatIsKeptForCallersAgesAlikeWhateverTheWallClockSays(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, skew := range []time.Duration{-year, 0, year} {
		synctest.Test(t, func(t *testing.T) {
			written := time.Now().Add(skew).UnixMilli()
			for prefix, record := range map[string]proto.Message{
				keyOutcome: &wire.Outcome{Time: written}, keyRenewed: &wire.Heard{Time: written}, keyStaged: &wire.Heard{Time: written},
			} {
				s := newState(nil)
				value, _ := proto.Marshal(record)
				s.values.Set(prefix+"id", value)
				clock := resumeClock(s)
				time.Sleep(time.Minute)
				if age := clock.since(written); age != time.Minute {
					t.Errorf("%s, from a master whose clock was off by %v: got the age %v, want a minute", prefix, skew, age)
				}
			}
		})
	}
}
