package suspects

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/engine/shard"
)

const (
	// Each further death makes a parking four times as long.
	firstParking, longestParking = time.Minute, 24 * time.Hour
	doubtedFor                   = 10 * time.Minute
	// The note of a dead process is deleted at this age. One that blames a run is kept for longer, or until an acquittal.
	keptFor, keptIfBlaming = time.Hour, 7 * 24 * time.Hour
	// A server that does not own a parked object reports it too, so it has to learn when the owner has resumed it.
	reviewParkedEvery = 5 * time.Second
)

// evidence is what a docket has from the notes of dead processes. It needs the docket's mu.
//
// Its times count from when this server reads a note, however old that is. Otherwise a server that is
// restarted after a minute would run the method at once, and die, at every restart.
type evidence struct {
	read      map[uint64]time.Time // by start code: when its note may be deleted
	doubted   map[Run]time.Time    // until when
	convicted map[Run]*conviction
	spent     []string // files that are to be deleted

	asked    chan struct{}
	reviewed chan struct{} // closes after the next review to begin
}

type conviction struct {
	deaths int
	until  time.Time
	files  []string
}

func newEvidence() evidence {
	return evidence{
		read: map[uint64]time.Time{}, doubted: map[Run]time.Time{}, convicted: map[Run]*conviction{},
		asked: make(chan struct{}, 1), reviewed: make(chan struct{}),
	}
}

// Review has the notes of the dead read, and returns a channel that closes once that has been tried. A region's
// last owner is declared dead before the region is given away, so no method of a region should run before that.
func (d *Docket) Review() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	wait.Wake(d.asked)
	return d.reviewed
}

// Parked returns the runs that are parked now, in order.
func (d *Docket) Parked() (runs []Run) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for run, c := range d.convicted {
		if time.Now().Before(c.until) {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b Run) int {
		return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Method, b.Method))
	})
	return runs
}

func (d *Docket) keepReviewing(ctx context.Context) {
	for {
		var again <-chan time.Time
		if len(d.Parked()) > 0 {
			again = time.After(reviewParkedEvery)
		}
		select {
		case <-d.asked:
		case <-again:
		case <-ctx.Done():
			return
		}
		d.mu.Lock()
		done, spent := d.reviewed, d.spent
		d.reviewed, d.spent = make(chan struct{}), nil
		d.mu.Unlock()
		old, err := d.review(ctx)
		if close(done); err != nil && ctx.Err() == nil {
			d.log.Warn("cannot tell whether a method has ended a process", "error", err)
		}
		d.remove(ctx, append(spent, old...)) // What stays is found again.
	}
}

// review returns the files that are too old to keep.
func (d *Docket) review(ctx context.Context) (old []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	names, err := d.store.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	files, newest := map[uint64][]string{}, map[uint64]uint64{}
	for _, name := range names {
		var startCode, serial uint64
		if _, err := fmt.Sscanf(name, "%d.%d", &startCode, &serial); err == nil {
			files[startCode], newest[startCode] = append(files[startCode], dir+"/"+name), max(newest[startCode], serial)
		}
	}
	d.mu.Lock()
	maps.DeleteFunc(d.read, func(startCode uint64, _ time.Time) bool { return files[startCode] == nil })
	maps.DeleteFunc(d.doubted, func(_ Run, until time.Time) bool { return time.Now().After(until) })
	d.dropWithdrawn(names)
	read, own := maps.Clone(d.read), d.startCode
	d.mu.Unlock()
	for startCode, names := range files {
		if expires, known := read[startCode]; known && time.Now().After(expires) {
			old = append(old, names...)
		} else if !known && startCode != own {
			err = errors.Join(err, d.examine(ctx, startCode, newest[startCode], names))
		}
	}
	return old, err
}

// examine takes in the newest note of a server, if that is dead.
func (d *Docket) examine(ctx context.Context, startCode, serial uint64, files []string) error {
	if dead, err := shard.IsDead(ctx, d.store, startCode); !dead {
		return err
	}
	data, err := d.store.Get(ctx, fmt.Sprintf("%s/%d.%d", dir, startCode, serial))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var n note
	_ = json.Unmarshal(data, &n) // A damaged note says nothing, and is old enough to delete.
	d.mu.Lock()
	defer d.mu.Unlock()
	guilty := n.Blamed != Run{} && n.Build == d.build
	if d.read[startCode] = n.At.Add(keptFor); n.Blamed != (Run{}) {
		d.read[startCode] = n.At.Add(keptIfBlaming)
	}
	if time.Now().After(d.read[startCode]) {
		return nil
	}
	for _, run := range n.Runs {
		d.doubted[run] = time.Now().Add(doubtedFor)
	}
	if guilty {
		d.convict(n.Blamed, files)
	}
	return nil
}

// convict needs mu.
func (d *Docket) convict(run Run, files []string) {
	const mostDeaths = 8 // More would pass the longest parking.
	c := cmp.Or(d.convicted[run], &conviction{})
	parking := min(firstParking<<(2*min(c.deaths, mostDeaths)), longestParking)
	c.deaths, c.until, c.files = c.deaths+1, time.Now().Add(parking), append(c.files, files...)
	d.convicted[run] = c
	d.alert.Store(true)
	d.log.Error("parking a method, since a process ended while it ran", "table", run.Table, "key", run.Key, "method", run.Method, "for", parking)
}
