package autopilot

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/master/internal/job"
)

// holdFor is short, so that a caller who dies leaves nothing behind.
const holdFor = 10 * time.Second

// holds keeps automatic changes off the tables that savepoints are reading, and off no others.
type holds struct {
	mu       sync.Mutex
	until    map[string]time.Time // by table
	changing map[string]int       // by table: the automatic changes that are running
	ended    wait.Signal
}

// Hold keeps the autopilot off some tables for a while. It returns once it is changing none of them.
func (p *Pause) Hold(ctx context.Context, tables ...string) error {
	h := &p.holds
	h.extend(tables)
	for ended := h.ended.Next(); h.anyChanging(tables); ended = h.ended.Next() {
		job.WaitingFor(ctx, "automatic changes that are running")
		if err := wait.For(ctx, ended, time.Second); err != nil {
			return err
		}
	}
	return nil
}

func (h *holds) extend(tables []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.until == nil {
		h.until = map[string]time.Time{}
	}
	for _, table := range tables {
		h.until[table] = time.Now().Add(holdFor)
	}
}

func (h *holds) anyChanging(tables []string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(tables, func(table string) bool { return h.changing[table] > 0 })
}

func (h *holds) held(table string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return time.Now().Before(h.until[table])
}

// anyHeld also forgets the holds that have run out.
func (h *holds) anyHeld() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.until, func(_ string, until time.Time) bool { return !time.Now().Before(until) })
	return len(h.until) > 0
}

func (h *holds) enter(table string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.until[table]) {
		return false
	}
	if h.changing == nil {
		h.changing = map[string]int{}
	}
	h.changing[table]++
	return true
}

func (h *holds) leave(table string) {
	defer h.ended.Notify()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.changing[table]--; h.changing[table] == 0 {
		delete(h.changing, table)
	}
}

// A permit makes a change to a table, unless that has to be left alone for now.
type permit func(table string, change func() error) error

func always(_ string, change func() error) error { return change() }

// unlessHeld is the permit of every automatic change.
func (p *Pause) unlessHeld(table string, change func() error) error {
	if p.paused() || !p.holds.enter(table) {
		return nil
	}
	defer p.holds.leave(table)
	return change()
}
