package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// settings are what the flags say.
type settings struct {
	quick    bool
	profiles string // empty for none
	dir      string

	// These two are for the suite level.
	length          time.Duration
	longTransaction bool

	messages int // for the suite marks
}

// A trial is one run of one suite: what it has started, and what it has measured.
// Only the suite's own goroutine calls its methods.
type trial struct {
	settings
	suite     string
	rows      []row
	processes []*process
	cleanups  []func()
	dirs      int
	profiling string // the start of the names of the profiles that are being taken
	turns     int    // how many have been profiled
}

// sized returns the first for a real run, and the second for a quick one.
func sized[T any](t *trial, full, quick T) T {
	if t.quick {
		return quick
	}
	return full
}

func (t *trial) cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

// scope returns a function that ends and removes all that has been started or made since.
func (t *trial) scope() (end func()) {
	mark := len(t.cleanups)
	return func() {
		for _, f := range slices.Backward(t.cleanups[mark:]) {
			f()
		}
		t.cleanups = slices.Delete(t.cleanups, mark, len(t.cleanups))
	}
}

// newPath returns a path at which there is nothing yet, and will be nothing after the scope.
func (t *trial) newPath(kind string) string {
	t.dirs++
	path := filepath.Join(t.dir, fmt.Sprintf("%s-%d-%s", t.suite, t.dirs, kind))
	t.cleanup(func() { _ = os.RemoveAll(path) }) // What stays is reported when its parent is removed.
	return path
}

func (t *trial) report(r row) { t.rows = append(t.rows, r) }
