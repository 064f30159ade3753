package shard

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	whole = region.Region{Table: "t", UID: "u", ID: 1}
	left  = region.Region{Table: "t", UID: "u", ID: 2, Range: region.Range{End: "m"}}
	right = region.Region{Table: "t", UID: "u", ID: 2, Range: region.Range{Start: "m"}}

	errInjected = errors.New("injected fault")
)

// A ledger is a State that is the list of its entries. Its images share chunks, as the row store's
// do: each adds one, until there are three and it rewrites them all.
type ledger struct {
	store store.Store

	mu      sync.Mutex
	lines   []string
	chunks  []Chunk
	imaged  int // lines that are in the chunks
	loads   int
	pending int // snapshots that are not done
}

func (l *ledger) Load(ctx context.Context, im Image) error {
	var lines []string
	for _, c := range im.Chunks {
		data, err := ReadChunk(ctx, l.store, c)
		if err != nil {
			return err
		}
		lines = append(lines, strings.Fields(string(data))...)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines, l.chunks, l.imaged = lines, im.Chunks, len(lines)
	l.loads++
	return nil
}

func (l *ledger) Apply(_ Op, data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, string(data))
	return len(l.lines), nil
}

func (l *ledger) Snapshot() Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending++
	if len(l.chunks) >= 3 {
		return &ledgerSnapshot{ledger: l, lines: l.lines}
	}
	return &ledgerSnapshot{l, l.lines, slices.Clip(l.chunks), l.imaged}
}

func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, " ")
}

type ledgerSnapshot struct {
	ledger *ledger
	lines  []string
	chunks []Chunk
	imaged int
}

func (s *ledgerSnapshot) Write(ctx context.Context, put func(context.Context, []byte) (Chunk, error), _ bool) (Contents, error) {
	c, err := put(ctx, []byte(strings.Join(s.lines[s.imaged:], " ")))
	s.chunks = append(s.chunks, c)
	return Contents{Chunks: s.chunks}, err
}

func (s *ledgerSnapshot) Done(committed bool) {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	if s.ledger.pending--; committed {
		s.ledger.chunks, s.ledger.imaged = s.chunks, len(s.lines)
	}
}

// An owner is an open shard of a ledger.
type owner struct {
	*Shard[int]
	tb     testing.TB
	ledger *ledger
}

func adopt(tb testing.TB, s *Shard[int], l *ledger) *owner {
	tb.Cleanup(func() { s.Close() })
	return &owner{s, tb, l}
}

func tryConfig(tb testing.TB, c Config, epoch uint64) (*owner, error) {
	l := &ledger{store: c.Store}
	s, err := Open(tb.Context(), c, epoch, l)
	if err != nil {
		return nil, err
	}
	return adopt(tb, s, l), nil
}

func tryOpen(tb testing.TB, s store.Store, r region.Region, epoch uint64) (*owner, error) {
	return tryConfig(tb, Config{Store: s, Region: r}, epoch)
}

func open(tb testing.TB, s store.Store, r region.Region, epoch uint64) *owner {
	tb.Helper()
	o, err := tryOpen(tb, s, r, epoch)
	must(tb, err)
	return o
}

func follow(tb testing.TB, s store.Store, r region.Region) (*Follower[int], *ledger) {
	tb.Helper()
	l := &ledger{store: s}
	f, err := Follow(tb.Context(), Config{Store: s, Region: r}, l)
	must(tb, err)
	return f, l
}

func promote(tb testing.TB, f *Follower[int], l *ledger, epoch uint64) *owner {
	tb.Helper()
	s, err := f.Promote(tb.Context(), epoch)
	must(tb, err)
	return adopt(tb, s, l)
}

func (o *owner) try(line string) error {
	_, err := o.Append(o.tb.Context(), 1, []byte(line))
	return err
}

func (o *owner) add(lines ...string) {
	o.tb.Helper()
	for _, line := range lines {
		must(o.tb, o.try(line))
	}
}

func (o *owner) checkpoint() {
	o.tb.Helper()
	_, _, err := o.Checkpoint(o.tb.Context())
	must(o.tb, err)
}

// addImaged adds each line and checkpoints after it.
func (o *owner) addImaged(lines ...string) {
	o.tb.Helper()
	for _, line := range lines {
		o.add(line)
		o.checkpoint()
	}
}

func (o *owner) holds(want string) {
	o.tb.Helper()
	equal(o.tb, o.ledger.String(), want)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T comparable](tb testing.TB, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("got %v, want %v", got, want)
	}
}

func is(tb testing.TB, err error, kinds ...error) {
	tb.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			tb.Fatalf("got error %v, want %q", err, kind)
		}
	}
}

// A world is one store in memory, which appends or does not.
type world struct {
	*store.Memory
	t       *testing.T
	appends bool
}

func inWorld(t *testing.T, appends bool, test func(*testing.T, world)) {
	synctest.Test(t, func(t *testing.T) { test(t, world{store.NewMemory(), t, appends}) })
}

func onBothJournals(t *testing.T, test func(*testing.T, world)) {
	t.Run("segments", func(t *testing.T) { inWorld(t, true, test) })
	t.Run("objects", func(t *testing.T) { inWorld(t, false, test) })
}

func (w world) through(intercept func(store.Call) error) store.Store {
	if w.appends {
		return w.View(intercept)
	}
	return store.WithoutAppend(w.View(intercept))
}

func (w world) store() store.Store { return w.through(func(store.Call) error { return nil }) }

// files returns the full names of a shard's files of one kind, oldest first.
func (w world) files(r region.Region, kind string) (names []string) {
	h := dirOf(w.store(), r)
	files, err := h.list(w.t.Context())
	must(w.t, err)
	for _, name := range files.names {
		if strings.HasPrefix(name, kind) {
			names = append(names, h.path(name))
		}
	}
	return names
}

func (w world) edit(name string, change func([]byte) []byte) {
	data, err := w.Get(w.t.Context(), name)
	must(w.t, err)
	w.remove(name)
	must(w.t, w.Create(w.t.Context(), name, change(data)))
}

func (w world) remove(name string) { must(w.t, w.Delete(w.t.Context(), name)) }

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

// refusesToOpen demands an error that names the damaged file.
func (w world) refusesToOpen(r region.Region, epoch uint64, name string) {
	w.t.Helper()
	_, err := tryOpen(w.t, w.store(), r, epoch)
	is(w.t, err, region.ErrDamaged)
	if !strings.Contains(err.Error(), name) {
		w.t.Fatalf("%q does not name %s", err, name)
	}
}

// A trap is a process's view of the store, in which something can happen at one chosen call.
type trap struct {
	store.Store
	armed atomic.Pointer[func(store.Call) error]
}

func (w world) trap() *trap {
	tr := new(trap)
	tr.Store = w.through(func(c store.Call) error {
		if spring := tr.armed.Load(); spring != nil {
			return (*spring)(c)
		}
		return nil
	})
	return tr
}

// at runs happen, once, at the next call like this one whose name has the given part.
// The process is paused meanwhile, and its call fails if happen does.
func (tr *trap) at(like store.Call, happen func() error) {
	spring := func(c store.Call) error {
		if c.Op != like.Op || c.Done != like.Done || !strings.Contains(c.Name, like.Name) {
			return nil
		}
		tr.armed.Store(nil)
		return happen()
	}
	tr.armed.Store(&spring)
}

func (tr *trap) failAt(like store.Call) { tr.at(like, func() error { return errInjected }) }

// pause starts action, and returns once it has stopped at a call. resume returns action's error.
func (tr *trap) pause(t *testing.T, like store.Call, action func() error) (resume func() error) {
	t.Helper()
	reached, release, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	tr.at(like, func() error {
		close(reached)
		<-release
		return nil
	})
	go func() { result <- action() }()
	select {
	case <-reached:
	case err := <-result:
		t.Fatalf("never reached %v: %v", like, err)
	}
	return func() error {
		close(release)
		return <-result
	}
}

// batchWrite is the call that makes a batch durable, before it or after.
func (w world) batchWrite(done bool) store.Call {
	if w.appends {
		return store.Call{Op: "sync", Name: "journal.", Done: done}
	}
	return store.Call{Op: "create", Name: "journal.", Done: done}
}

func delay(d time.Duration) func(store.Call) error {
	return func(c store.Call) error {
		if !c.Done {
			time.Sleep(d)
		}
		return nil
	}
}
