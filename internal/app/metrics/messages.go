package metrics

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	objectmethod "github.com/rootmeta/rootmeta/internal/method"
)

// messages holds the series of the messages, timers and tasks of one table on one server.
type messages struct {
	done, postponed  prometheus.Counter
	failed           prometheus.Gauge
	ageSeconds, hops peak
}

func (r *Registry) addMessages(server, table string) *messages {
	options := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"server": server, "table": table}}
	}
	attempts := prometheus.NewCounterVec(prometheus.CounterOpts(
		options("rootmeta_message_attempts_total", "Attempts at messages, timers and tasks, by how they ended.")), []string{"outcome"})
	m := &messages{
		done: attempts.WithLabelValues("done"), postponed: attempts.WithLabelValues("postponed"),
		failed:     prometheus.NewGauge(options("rootmeta_messages_failed", "Failed messages, timers and tasks that are kept for an operator.")),
		ageSeconds: peak{began: time.Now()}, hops: peak{began: time.Now()},
	}
	r.registry.MustRegister(attempts, m.failed,
		prometheus.NewGaugeFunc(options("rootmeta_oldest_message_age_seconds",
			"The longest that a message, a timer or a task had been due, of those pending lately."), m.ageSeconds.value),
		prometheus.NewGaugeFunc(options("rootmeta_message_hops", "The most messages in a row that had led to one, of those tried lately."), m.hops.value))
	return m
}

// AddTable starts the series of a table's messages, so that an alert sees their first change.
func (m Methods) AddTable(table string) { m.messages.get(table) }

// Tried notes an attempt at a message, a timer or a task.
func (m Methods) Tried(table string, done bool, pending time.Duration, hops uint32) {
	of := m.messages.get(table)
	if done {
		of.done.Inc()
	} else {
		of.postponed.Inc()
	}
	of.ageSeconds.note(wholeSeconds(pending))
	of.hops.note(hops)
}

// Pending notes the age of one whose attempt is under way, or waits for room.
func (m Methods) Pending(table string, pending time.Duration) {
	m.messages.get(table).ageSeconds.note(wholeSeconds(pending))
}

func wholeSeconds(d time.Duration) uint32 { return uint32(min(d/time.Second, math.MaxUint32)) }

// Failed notes a change in the number of failed messages.
func (m Methods) Failed(table string, change int) { m.messages.get(table).failed.Add(float64(change)) }

// A peak remembers a value for at least all but one of its periods, which is 70 s. A message that is pending is tried
// twice in that time, so it never drops out of sight.
const (
	peakPeriod  = objectmethod.LongestPause / 3
	peakPeriods = 8
)

// A peak is the greatest value that has been noted lately. It takes no lock.
type peak struct {
	began time.Time
	// Each slot has the number of a period above that period's greatest value, so any value of a later period is greater.
	slots [peakPeriods]atomic.Uint64
}

func (p *peak) period() uint64 { return uint64(time.Since(p.began) / peakPeriod) }

func (p *peak) note(value uint32) {
	if value == 0 { // Most are, and then not even the clock is read.
		return
	}
	period := p.period()
	slot, noted := &p.slots[period%peakPeriods], period<<32|uint64(value)
	for old := slot.Load(); old < noted && !slot.CompareAndSwap(old, noted); {
		old = slot.Load()
	}
}

func (p *peak) value() float64 {
	var greatest uint32
	now := p.period()
	for i := range p.slots {
		if noted := p.slots[i].Load(); noted>>32+peakPeriods > now {
			greatest = max(greatest, uint32(noted))
		}
	}
	return float64(greatest)
}
