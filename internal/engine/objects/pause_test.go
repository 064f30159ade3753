package objects

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
)

func timerOfMessage(t *testing.T, part objectrow.Part, due time.Time, attempts uint32) timer {
	t.Helper()
	stored, err := proto.Marshal(&wire.Message{Attempts: attempts})
	if err != nil {
		t.Fatal(err)
	}
	rest := objectrow.Address("t", "b")
	if part == objectrow.Timer {
		rest = objectrow.Paused + objectrow.Timed(due.UnixMicro(), "")
	}
	found, _ := timerOf(objectrow.Key("a", part, objectrow.Numbered(rest, 1)), objectrow.Timed(due.UnixMicro(), string(stored)))
	return found
}

func TestAPauseThatWasSetByAClockThatWasAheadIsOver(t *testing.T) {
	tomorrow := time.Now().Add(24 * time.Hour)
	for _, part := range []objectrow.Part{objectrow.Outbox, objectrow.Task, objectrow.Timer} {
		if got := timerOfMessage(t, part, tomorrow, 1); got.micros > time.Now().UnixMicro() {
			t.Errorf("a row of part %d waits until %v", part, time.UnixMicro(got.micros))
		}
	}
	if got := timerOfMessage(t, objectrow.Task, tomorrow, 0); got.micros != tomorrow.UnixMicro() {
		t.Errorf("a task that was put off until tomorrow is due at %v", time.UnixMicro(got.micros))
	}
}

func TestARegionIsSearchedIfTheClockIsSetBackDuringAPause(t *testing.T) {
	var s schedule
	s.init(nil)
	now := time.Now()
	s.add(timerOfMessage(t, objectrow.Outbox, now.Add(time.Second), 1))
	for i, c := range []struct {
		back     time.Duration
		searches bool
	}{{0, false}, {time.Hour, true}, {time.Hour, false}} {
		if step, _, _ := s.next(now.Add(-c.back)); (step != nil) != c.searches {
			t.Errorf("look %d, with the clock %v back: a search is %v", i, c.back, step != nil)
		}
	}
}
