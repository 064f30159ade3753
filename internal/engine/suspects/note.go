package suspects

// A server has a note only while it runs suspects. Each takes the place of the one before.
//
//	suspects/<start code>.<serial>     JSON

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
)

const (
	dir = "suspects"
	// A run that is not blamed stays in the note for a moment after its end, for the next run of that method.
	linger = 20 * time.Millisecond
	// A suspect is alone if no other has begun for so long.
	quietFor     = time.Second
	storeTimeout = 5 * time.Second
	retryEvery   = time.Second
)

type note struct {
	Build  string    `json:"build"`
	At     time.Time `json:"at"`
	Runs   []Run     `json:"runs"`
	Blamed Run       `json:"blamed,omitzero"`
}

// A notebook is what a docket has of its own server's suspects. It needs the docket's mu.
type notebook struct {
	running   map[Run]int
	onTrial   Run
	startCode uint64
	// latest is the suspect that began last, and crowded when one last began within quietFor of another.
	latest         Run
	began, crowded time.Time

	// noted and blamed are in the store, and stay there through the write that is under way.
	noted  map[Run]bool
	blamed Run
	// accused are the runs that the store may blame: by the note that is being written, and by the one before.
	accused [2]Run

	wanted, ended chan struct{}
	written       wait.Signal
}

func newNotebook() notebook {
	return notebook{running: map[Run]int{}, wanted: make(chan struct{}, 1), ended: make(chan struct{}, 1)}
}

// note returns once the store says that a run is under way. Runs that begin together share a write.
func (d *Docket) note(ctx context.Context, run Run, startCode uint64, onTrial bool) (done func(), err error) {
	d.mu.Lock()
	d.running[run]++
	if run != d.latest && time.Since(d.began) < quietFor {
		d.crowded = time.Now()
	}
	if d.latest, d.began, d.startCode = run, time.Now(), startCode; onTrial {
		d.onTrial = run
	}
	d.mu.Unlock()
	done = func() {
		d.mu.Lock()
		if d.running[run]--; d.running[run] == 0 {
			delete(d.running, run)
		}
		if onTrial {
			d.onTrial = Run{}
		}
		d.mu.Unlock()
		wait.Wake(d.ended)
		d.await(d.stopped, func() bool { return d.running[run] > 0 || !slices.Contains(d.accused[:], run) })
	}
	if !d.await(ctx.Done(), func() bool { return d.noted[run] && (!onTrial || d.blamed == run) }) {
		done()
		return nil, errWaiting
	}
	return done, nil
}

// await has the note written until a condition holds, which it tests under mu. It reports false if it gave up first.
func (d *Docket) await(giveUp <-chan struct{}, holds func() bool) bool {
	for {
		written := d.written.Next()
		d.mu.Lock()
		held := holds()
		d.mu.Unlock()
		if held {
			return true
		}
		wait.Wake(d.wanted)
		select {
		case <-written:
		case <-giveUp:
			return false
		}
	}
}

// keepNoting goes on trying to delete the notes that are out of date. A server that was only frozen, or cut off from the
// store, is taken for dead too, and such a note would keep an innocent method parked.
func (d *Docket) keepNoting(ctx context.Context) {
	var latest, stale []string // files that may be in the store
	for serial := 1; ctx.Err() == nil; serial++ {
		var retry <-chan time.Time
		if len(stale) > 0 {
			retry = time.After(retryEvery)
		}
		select {
		case <-retry:
			stale = d.remove(ctx, stale)
		case <-d.wanted:
		case <-d.ended:
			_ = wait.For(ctx, d.wanted, linger) // The loop's condition sees the same error.
		case <-ctx.Done():
		}
		latest, stale = d.rewrite(ctx, serial, latest, stale)
	}
	d.remove(context.WithoutCancel(ctx), append(stale, latest...)) // The process ends well.
}

// rewrite brings the note up to date. It returns the note's file, if any, and the older ones that it could not delete.
func (d *Docket) rewrite(ctx context.Context, serial int, last, older []string) (latest, stale []string) {
	n, startCode, news := d.draft()
	if !news {
		return last, older
	}
	if len(n.Runs) > 0 {
		latest = []string{fmt.Sprintf("%s/%d.%d", dir, startCode, serial)}
		data, _ := json.Marshal(n) // It is all text.
		limited, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		// If this fails, the suspects run all the same. Queries have to go on while the store takes no writes.
		if err := d.create(limited, latest[0], data); err != nil {
			d.log.Debug("cannot note the methods that run again", "error", err)
		}
	}
	d.mu.Lock()
	d.noted, d.blamed = map[Run]bool{}, n.Blamed
	for _, run := range n.Runs {
		d.noted[run] = true
	}
	d.mu.Unlock()
	d.written.Notify()
	stale = d.remove(ctx, append(older, last...))
	d.mu.Lock()
	d.accused[1] = n.Blamed
	d.mu.Unlock()
	d.written.Notify()
	return latest, stale
}

// create does not wait for a directory's disk, since a note has to outlive only its process.
func (d *Docket) create(ctx context.Context, name string, data []byte) error {
	if local, ok := d.store.(store.Appender); ok {
		return local.CreateUnsynced(ctx, name, data)
	}
	return d.store.Create(ctx, name, data)
}

// draft returns the next note, and whether that differs from the last.
func (d *Docket) draft() (n note, startCode uint64, news bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n = note{Build: d.build, At: time.Now(), Runs: slices.Collect(maps.Keys(d.running)), Blamed: d.onTrial}
	if len(n.Runs) == 1 && time.Since(d.crowded) > quietFor {
		n.Blamed = n.Runs[0]
	}
	d.accused[0] = n.Blamed
	before := len(d.noted)
	maps.DeleteFunc(d.noted, func(run Run, _ bool) bool { return d.running[run] == 0 })
	if news = before != len(d.noted) || before != len(n.Runs) || n.Blamed != d.blamed; n.Blamed != d.blamed {
		d.blamed = Run{}
	}
	return n, d.startCode, news
}

// remove deletes files, and returns the last few of those that it could not.
func (d *Docket) remove(ctx context.Context, files []string) (left []string) {
	const maxLeft = 256
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if len(files) == 0 || d.store.Delete(ctx, files...) == nil {
		return nil
	}
	return files[max(0, len(files)-maxLeft):]
}
