package shard

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A witness remembers what owners have shown to callers: every later state must begin with it.
type witness struct {
	mu    sync.Mutex
	shown map[int]string // by line number
	count int
}

func (w *witness) show(t *testing.T, number int, line string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if earlier, ok := w.shown[number]; ok && earlier != line {
		t.Errorf("line %d was %s, and now is %s", number, earlier, line)
	}
	w.shown[number] = line
}

func (w *witness) append(t *testing.T, o *owner) error {
	w.mu.Lock()
	w.count++
	line := fmt.Sprint("w", w.count)
	w.mu.Unlock()
	number, err := o.Append(t.Context(), 1, []byte(line))
	if err == nil {
		w.show(t, number, line)
	}
	return err
}

func (w *witness) read(t *testing.T, o *owner) (lines []string) {
	lines = strings.Fields(o.ledger.String())
	for i, line := range lines {
		w.show(t, i+1, line)
	}
	return lines
}

func (w *witness) findsAll(t *testing.T, o *owner) {
	t.Helper()
	lines := w.read(t, o)
	if len(lines) != len(w.shown) || len(slices.Compact(slices.Sorted(slices.Values(lines)))) != len(lines) {
		t.Fatalf("recovered %v, after showing %v", lines, w.shown)
	}
}

// lifetime writes, checkpoints, restarts, moves and splits a shard, until an error stops it.
func lifetime(t *testing.T, s store.Store, random *rand.Rand, seen *witness) error {
	o, err := tryOpen(t, s, whole, 1)
	for epoch := uint64(2); err == nil && epoch < 18; epoch++ {
		seen.read(t, o)
		switch random.IntN(7) {
		case 0, 1:
			_, _, err = o.Checkpoint(t.Context())
		case 2:
			o, err = tryOpen(t, s, whole, epoch)
		default:
			err = seen.append(t, o)
		}
	}
	if err != nil {
		return err
	}
	im, err := o.Retire(t.Context())
	if err == nil {
		err = Derive(t.Context(), s, heir, im.Contents)
	}
	if err == nil {
		_, err = NewSweep(s).Shard(t.Context(), whole, []region.Region{heir}, false)
	}
	return err
}

var heir = region.Region{Table: "t", UID: "u", ID: 3}

func TestEveryAcknowledgedEntrySurvivesACrashAtAnyStoreCall(t *testing.T) {
	onBothJournals(t, func(t *testing.T, w world) {
		for seed := range uint64(3) {
			for crashAt, crashed := int64(1), true; crashed; crashAt++ {
				w.Memory = store.NewMemory()
				random, seen := rand.New(rand.NewPCG(seed, 0)), &witness{shown: map[int]string{}}
				var calls atomic.Int64
				err := lifetime(t, w.through(func(store.Call) error {
					if calls.Add(1) >= crashAt {
						return errInjected
					}
					return nil
				}), random, seen)
				if crashed = calls.Load() >= crashAt; !crashed {
					must(t, err)
				}
				// The process dies, or the power fails, or one and then the other.
				if crashAt%3 == 0 {
					if o, err := tryOpen(t, w.store(), whole, 50); err == nil {
						seen.findsAll(t, o)
					}
				}
				w.Tear(rand.New(rand.NewPCG(seed, uint64(crashAt))))
				o, err := tryOpen(t, w.store(), whole, 100)
				if errors.Is(err, ErrRetired) {
					im, _, retiredErr := Retired(t.Context(), w.store(), whole)
					must(t, errors.Join(retiredErr, Derive(t.Context(), w.store(), heir, im.Contents)))
					o, err = tryOpen(t, w.store(), heir, 100)
				}
				if err != nil || t.Failed() {
					t.Fatalf("seed %d, crash at call %d: %v", seed, crashAt, err)
				}
				seen.findsAll(t, o)
				must(t, seen.append(t, o))
				o.checkpoint()
			}
		}
	})
}

// Several processes open, follow, write and checkpoint at once, and never stop of their own accord
// when deposed. Any call may stall for as long as many of the others' take, or fail.
func TestRivalOwnersNeverLoseOrChangeAnAcknowledgedEntry(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			onBothJournals(t, func(t *testing.T, w world) {
				seen := &witness{shown: map[int]string{}}
				var epochs atomic.Uint64
				var group sync.WaitGroup
				for process := range uint64(3) {
					group.Go(func() { rival(t, w, rand.New(rand.NewPCG(seed, process)), seen, &epochs) })
				}
				group.Wait()
				w.Crash()
				seen.findsAll(t, open(t, w.store(), whole, epochs.Add(1)))
			})
		})
	}
}

func rival(t *testing.T, w world, random *rand.Rand, seen *witness, epochs *atomic.Uint64) {
	var mu sync.Mutex
	draw := func(n int) int {
		mu.Lock()
		defer mu.Unlock()
		return random.IntN(n)
	}
	s := w.through(func(store.Call) error {
		switch draw(120) {
		case 0:
			return errInjected
		case 1, 2:
			time.Sleep(time.Duration(draw(int(time.Second))))
		}
		time.Sleep(time.Duration(draw(int(time.Millisecond))))
		return nil
	})
	sound := func(err error) bool {
		if errors.Is(err, region.ErrDamaged) {
			t.Error(err)
		}
		return err == nil
	}
	for range 5 {
		l := &ledger{store: s}
		f, err := Follow(t.Context(), Config{Store: s, Region: whole, CheckpointEntries: 3}, l)
		if !sound(err) {
			continue
		}
		time.Sleep(time.Duration(draw(int(time.Second))))
		_, err = f.CatchUp(t.Context())
		sound(err)
		shard, err := f.Promote(t.Context(), epochs.Add(1))
		if !sound(err) {
			continue
		}
		o := adopt(t, shard, l)
		for range 12 {
			if seen.read(t, o); !sound(seen.append(t, o)) && !sound(o.Recover(t.Context())) {
				break
			}
		}
		o.Close()
		if l.pending != 0 {
			t.Errorf("%d snapshots were never done", l.pending)
		}
	}
}
