package ui

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

const (
	checkTimeout = 30 * time.Minute
	maxFaults    = 200
)

// A checker runs one check at a time. A check can outlast a request, so the page starts it and then polls.
type checker struct {
	check   func(context.Context) ([]client.Fault, error)
	running sync.WaitGroup

	mu      sync.Mutex
	report  report
	cancel  context.CancelFunc
	stopped bool
}

// A report is about the latest check.
type report struct {
	Running  bool      `json:"running"`
	Finished time.Time `json:"finished,omitzero"`
	// Faults are the first of those that were Found.
	Faults []client.Fault `json:"faults,omitempty"`
	Found  int            `json:"found"`
	Error  string         `json:"error,omitempty"`
}

func newChecker(check func(context.Context) ([]client.Fault, error)) *checker {
	return &checker{check: check, cancel: func() {}}
}

func (c *checker) latest(context.Context, url.Values) (report, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.report, nil
}

// start joins the running check, if there is one.
func (c *checker) start(ctx context.Context, _ url.Values) (report, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.report.Running && !c.stopped {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
		c.report, c.cancel = report{Running: true}, cancel
		c.running.Go(func() {
			defer cancel()
			c.finish(c.check(ctx))
		})
	}
	return c.report, nil
}

func (c *checker) finish(faults []client.Fault, err error) {
	r := report{Finished: time.Now().UTC(), Found: len(faults), Error: message(err)}
	r.Faults = faults[:min(len(faults), maxFaults)]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.report = r
}

func (c *checker) stop() {
	c.mu.Lock()
	c.stopped = true
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
}
