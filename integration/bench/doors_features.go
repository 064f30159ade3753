package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/object"
)

// A textMethod takes a string and returns one, so that any door can call it.
type textMethod = object.Method[string, string]

var (
	// keepText stores its argument, and readText returns that.
	keepText = object.NewMethod[string, string](spreadCounters, "keep")
	readText = object.NewQuery[string, string](spreadCounters, "read")
	// sendCredit sends a message to the object that its argument names.
	sendCredit = object.NewMethod[string, string](spreadCounters, "send")
)

var doorHandlers = []object.Handler{
	keepText.Handle(func(_ context.Context, o *object.Object, text string) (string, error) {
		object.Value[string](o, column).Set(text)
		return "", nil
	}),
	readText.Handle(func(_ context.Context, o *object.Object, _ string) (string, error) {
		return object.Value[string](o, column).Get(), nil
	}),
	sendCredit.Handle(func(_ context.Context, o *object.Object, to string) (string, error) {
		credit.Send(o, to, 1)
		return "", nil
	}),
}

// pageRows is how many rows a scan reads, and a batch writes.
const pageRows = 100

// A caller is one of the goroutines of a turn. It asks more before each piece of work, which that counts.
type caller struct {
	*site
	door
	number int
	more   func() bool
}

// A feature is something that users do, written once for all doors.
type feature struct {
	name    string
	rows    int // in each piece of work, if the figure is rows a second
	offered func(door) bool
	run     func(context.Context, caller) error
}

var features = []feature{getting, scanning, querying, putting, swapping, batchingRows, calling, callingOnce, sending, hearing}

func always(door) bool { return true }

func repeated(work func(context.Context, caller) error) func(context.Context, caller) error {
	return func(ctx context.Context, c caller) (err error) {
		for err == nil && c.more() {
			err = work(ctx, c)
		}
		return err
	}
}

var (
	getting = feature{"gets", 0, always, repeated(func(ctx context.Context, c caller) error {
		return c.whole(c.get(ctx, c.anyKey()))
	})}
	scanning = feature{"rows of scans of 100", pageRows, func(d door) bool { return d.scan != nil }, repeated(scanPage)}
	querying = feature{"queries", 0, always, repeated(func(ctx context.Context, c caller) error {
		return c.whole(c.call(ctx, readText, c.anyObject(), "", ""))
	})}
	putting = feature{"puts", 0, always, repeated(func(ctx context.Context, c caller) error {
		return second(c.put(ctx, c.anyKey(), c.value, nil))
	})}
	swapping     = feature{"conditional puts", 0, always, repeated(swapRow)}
	batchingRows = feature{"rows of batches of 100", pageRows, func(d door) bool { return d.write != nil }, repeated(writeBatch)}
	calling      = feature{"calls", 0, always, repeated(func(ctx context.Context, c caller) error {
		return second(c.call(ctx, keepText, c.anyObject(), c.value, ""))
	})}
	callingOnce = feature{"calls with idempotency keys", 0, always, repeated(func(ctx context.Context, c caller) error {
		return second(c.call(ctx, keepText, c.anyObject(), c.value, rand.Text()))
	})}
	sending = feature{"messages", 0, always, repeated(func(ctx context.Context, c caller) error {
		c.sent.Add(1)
		return second(c.call(ctx, sendCredit, c.anyObject(), c.anyObject(), ""))
	})}
	hearing = feature{"calls heard by a watch", 0, func(d door) bool { return d.watch != nil }, hearCalls}
)

// whole fails unless a read has returned a value of the site's size.
func (s *site) whole(value string, err error) error {
	if err == nil && len(value) != s.valueBytes {
		return fmt.Errorf("a value has %d bytes, not %d", len(value), s.valueBytes)
	}
	return err
}

func scanPage(ctx context.Context, c caller) error {
	from := fmt.Sprintf("%04x", mathrand.IntN(0x8000)) // In the first half of the table, so that enough rows follow.
	rows, err := c.scan(ctx, from, pageRows)
	if err == nil && rows != pageRows {
		return fmt.Errorf("a scan has %d rows, not %d", rows, pageRows)
	}
	return err
}

// swapRow writes one of the rows that no other caller or feature does, so that it knows the version.
func swapRow(ctx context.Context, c caller) (err error) {
	i := c.number + manyCallers*mathrand.IntN(len(c.versions)/manyCallers)
	c.versions[i], err = c.put(ctx, rowKey(c.keys+i), c.value, new(c.versions[i]))
	return err
}

func writeBatch(ctx context.Context, c caller) error {
	batch, columns := make([]client.Mutation, pageRows), map[string]string{column: c.value}
	for i := range batch {
		batch[i] = client.Mutation{Key: c.anyKey(), Columns: columns}
	}
	return c.write(ctx, batch)
}

// hearCalls watches an object of its own, and calls it again once it has heard of the last call.
func hearCalls(ctx context.Context, c caller) error {
	key, want := rowKey(c.keys+c.number), ""
	for text, err := range c.watch(ctx, key) {
		if err != nil {
			return err
		}
		if want != "" && text != want {
			continue
		}
		if !c.more() {
			return nil
		}
		want = rand.Text()
		if _, err := c.call(ctx, keepText, key, want, ""); err != nil {
			return err
		}
	}
	return errors.New("a watch has ended")
}
