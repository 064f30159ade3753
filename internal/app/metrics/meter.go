package metrics

import (
	"sync/atomic"
	"time"

	objectmethod "github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A meter goes by the period that is running and the whole ones before it, which makes about a minute.
const (
	meterPeriod  = 5 * time.Second
	meterPeriods = 12
)

// A Meter says what one server's methods have done in the last minute, for its line of the status. Unlike a
// [Registry], every server has one, since the page may be on another. It takes no lock.
type Meter struct {
	began   time.Time
	names   []methodName // in order
	windows map[methodName]*[meterPeriods]atomic.Pointer[tally]
}

type methodName struct{ table, method string }

// A tally counts the runs of one method that ended in one period.
type tally struct {
	period                            int64
	runs, errors, nanos, longestNanos atomic.Int64
}

// NewMeter returns a meter for some handlers.
func NewMeter(handlers objectmethod.Set) *Meter {
	m := &Meter{began: time.Now(), windows: map[methodName]*[meterPeriods]atomic.Pointer[tally]{}}
	for _, table := range handlers.Tables() {
		for _, method := range handlers.Names(table) {
			name := methodName{table, method}
			m.names, m.windows[name] = append(m.names, name), new([meterPeriods]atomic.Pointer[tally])
		}
	}
	return m
}

// Ran counts a run of a method. Every outcome but "ok" is an error.
func (m *Meter) Ran(table, method, outcome string, took time.Duration) {
	window := m.windows[methodName{table, method}]
	if window == nil {
		return
	}
	period := int64(time.Since(m.began) / meterPeriod)
	slot := &window[period%meterPeriods]
	t := slot.Load()
	for ; t == nil || t.period < period; t = slot.Load() {
		slot.CompareAndSwap(t, &tally{period: period})
	}
	t.runs.Add(1)
	t.nanos.Add(int64(took))
	if outcome != "ok" {
		t.errors.Add(1)
	}
	for old := t.longestNanos.Load(); old < int64(took) && !t.longestNanos.CompareAndSwap(old, int64(took)); {
		old = t.longestNanos.Load()
	}
}

// Methods returns a line for each method, also for one that has not run.
func (m *Meter) Methods() (lines []*wire.MethodLoad) {
	age := time.Since(m.began)
	oldest := max(0, int64(age/meterPeriod)-meterPeriods+1)
	// Without the floor, the first run on a new server would look like thousands a second.
	span := max(time.Second, age-time.Duration(oldest)*meterPeriod)
	for _, name := range m.names {
		line := &wire.MethodLoad{Table: name.table, Method: name.method, SpanNanos: int64(span)}
		for i := range meterPeriods {
			if t := m.windows[name][i].Load(); t != nil && t.period >= oldest {
				line.Errors += t.errors.Load() // They are counted after the runs and read before, so they are never more.
				line.Runs += t.runs.Load()
				line.Nanos += t.nanos.Load()
				line.LongestNanos = max(line.LongestNanos, t.longestNanos.Load())
			}
		}
		lines = append(lines, line)
	}
	return lines
}
