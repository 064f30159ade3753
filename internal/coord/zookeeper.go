package coord

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const (
	defaultSessionTimeout = 6 * time.Second
	secretsEvery          = time.Second
	retryPause            = 200 * time.Millisecond
)

// Options adjust a [ZooKeeper]. The zero value suits a client that only reads.
type Options struct {
	// SessionTimeout is how long ZooKeeper waits before it takes this process for gone; 6s if zero.
	// The ensemble clamps it to its own limits.
	SessionTimeout time.Duration
	// TLS, if set, secures the connection.
	TLS *tls.Config
	// FreshTLS, if set too, gives the settings for each new connection.
	FreshTLS func() *tls.Config
	// LookupHost resolves a name to at least one address, or fails; [net.Resolver.LookupHost] if nil.
	LookupHost func(ctx context.Context, name string) ([]string, error)
	// Secrets, if it returns any, gives the cluster's nodes an ACL: anyone may read, and only holders of the
	// first may write. A session holds them all, and follows changes. The secrets themselves are never sent.
	Secrets func() []string
	// Admit, if set, runs before a session writes anything, and before each campaign. An error that
	// is [region.ErrInvalid], ErrDenied or ErrDamaged ends the coordinator; any other is retried.
	Admit func(context.Context, Stamp) error
	Log   *slog.Logger
}

// ZooKeeper is a [Coordinator] on an ensemble. Its methods only record what the process wants. One
// goroutine makes ZooKeeper agree, in this session and in each that follows, so an expiry, a
// restart and a wipe all take the path that a first start takes.
type ZooKeeper struct {
	address     Address
	options     Options
	incarnation string // tells this process's ephemeral nodes from those of others at its address
	board       board
	wake        chan struct{}
	stop        context.CancelFunc
	abandoned   atomic.Bool
	done        chan struct{}
	err         error           // set before done closes
	redial      atomic.Int64    // rounds of the hosts since the last connection, across sessions
	created     map[string]bool // the ephemeral nodes that this incarnation has ever held; the goroutine's own

	mu      sync.Mutex
	want    desired
	asked   uint64        // counts the desired
	settled chan struct{} // closes when a pass has met every edit so far
	trouble error         // why ZooKeeper was last out of reach
}

// desired are what a process wants ZooKeeper to hold.
type desired struct {
	members  []Member
	campaign *campaign
	depose   string // for one pass
	root     root.Pointer
}

func (w desired) writes() bool { return len(w.members) > 0 || w.campaign != nil || w.root.Server != "" }

type campaign struct {
	server string
	won    chan struct{}
	lost   chan struct{}
}

// Open checks an address, as [ParseAddress] does, and starts connecting to it in the background.
func Open(address string, options Options) (*ZooKeeper, error) {
	parsed, err := ParseAddress(address)
	if err != nil {
		return nil, err
	}
	options.SessionTimeout = cmp.Or(options.SessionTimeout, defaultSessionTimeout)
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler)).With("zookeeper", parsed.String())
	if options.Secrets == nil {
		options.Secrets = func() []string { return nil }
	}
	if parsed.Secure && options.TLS == nil {
		options.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	ctx, stop := context.WithCancel(context.Background())
	z := &ZooKeeper{
		address: parsed, options: options, incarnation: rand.Text(), stop: stop, created: map[string]bool{},
		wake: make(chan struct{}, 1), done: make(chan struct{}), settled: make(chan struct{}),
	}
	go z.run(ctx)
	go z.watchSecrets(ctx)
	return z, nil
}

// Dial is [Open], and then waits until the process is admitted and has its first view.
func Dial(ctx context.Context, address string, options Options) (*ZooKeeper, error) {
	z, err := Open(address, options)
	if err != nil {
		return nil, err
	}
	if err := z.Sync(ctx); err != nil {
		return nil, errors.Join(err, z.Close())
	}
	return z, nil
}

// Address returns where the coordinator is.
func (z *ZooKeeper) Address() Address { return z.address }

// View implements [Coordinator].
func (z *ZooKeeper) View() (View, <-chan struct{}) { return z.board.read() }

// Sync waits until the view is that of a live session. Its error says what is in the way.
func (z *ZooKeeper) Sync(ctx context.Context) error {
	return z.await(ctx, z.desire(func(*desired) {}))
}

// Register implements [Coordinator]. If ctx ends first, the member is still listed when it can be.
func (z *ZooKeeper) Register(ctx context.Context, m Member) error {
	return z.await(ctx, z.desire(func(w *desired) {
		others := slices.DeleteFunc(slices.Clone(w.members), func(old Member) bool { return compareMembers(old, m) == 0 })
		w.members = slices.Concat(others, []Member{m})
	}))
}

// SetRoot implements [Coordinator]. If ctx ends first, the pointer is still published when it can be.
func (z *ZooKeeper) SetRoot(ctx context.Context, p root.Pointer) error {
	return z.await(ctx, z.desire(func(w *desired) {
		if p.Epoch > w.root.Epoch {
			w.root = p
		}
	}))
}

// Campaign implements [Coordinator].
func (z *ZooKeeper) Campaign(ctx context.Context, server string) (lost <-chan struct{}, resign func(), err error) {
	c := &campaign{server: server, won: make(chan struct{}), lost: make(chan struct{})}
	z.desire(func(w *desired) {
		if w.campaign != nil {
			err = errCampaigning()
			return
		}
		w.campaign = c
	})
	if err != nil {
		return nil, nil, err
	}
	if err := z.await(ctx, c.won); err != nil {
		z.withdraw(c)
		return nil, nil, cmp.Or(ctx.Err(), err)
	}
	return c.lost, func() { z.withdraw(c) }, nil
}

// Depose implements [Coordinator].
func (z *ZooKeeper) Depose(server string) {
	if view, _ := z.View(); view.Connected {
		z.desire(func(w *desired) { w.depose = server })
	}
}

func (z *ZooKeeper) withdraw(c *campaign) {
	z.desire(func(w *desired) {
		if c != nil && w.campaign == c {
			w.campaign = nil
			close(c.lost)
		}
	})
}

// Done closes when the coordinator has ended, by Close or because it was refused.
func (z *ZooKeeper) Done() <-chan struct{} { return z.done }

// Err returns why the coordinator was refused. It is nil while it runs, and after a plain Close.
func (z *ZooKeeper) Err() error {
	if wait.Closed(z.done) {
		return z.err
	}
	return nil
}

// Close implements [Coordinator]. It does not wait for an ensemble that is out of reach.
func (z *ZooKeeper) Close() error {
	z.stop()
	<-z.done
	return nil
}

// Abandon is Close as a crash would do it: ZooKeeper is not told, so the nodes stay until the session expires.
func (z *ZooKeeper) Abandon() {
	z.abandoned.Store(true)
	z.stop()
	<-z.done
}

// desire edits the desired state, and returns a channel that closes when ZooKeeper agrees with it.
func (z *ZooKeeper) desire(edit func(*desired)) <-chan struct{} {
	z.mu.Lock()
	defer z.mu.Unlock()
	edit(&z.want)
	z.asked++
	wait.Wake(z.wake)
	return z.settled
}

func (z *ZooKeeper) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-z.done:
		return cmp.Or(z.err, errClosed())
	case <-ctx.Done():
		return z.Trouble(ctx.Err())
	}
}

// Trouble returns the error of a wait that has ended for some cause: what is in the way, if that is known.
func (z *ZooKeeper) Trouble(cause error) error {
	z.mu.Lock()
	defer z.mu.Unlock()
	if _, ok := errors.AsType[admissionError](z.trouble); ok {
		return region.Errorf(region.ErrUnavailable, "cannot reach the store: %v", z.trouble)
	}
	return region.Errorf(region.ErrUnavailable, "no reply from ZooKeeper at %s: %v", z.address, cmp.Or(z.trouble, cause))
}

// An admissionError is a failure of [Options.Admit] that is not ZooKeeper's, and so is the store's.
type admissionError struct{ error }

func (e admissionError) Unwrap() error { return e.error }

// note records what is in the way, or nil, and logs the start and the end of each outage.
func (z *ZooKeeper) note(trouble error) {
	z.mu.Lock()
	before := z.trouble
	z.trouble = trouble
	z.mu.Unlock()
	switch was, is := culprit(before), culprit(trouble); {
	case is == was:
	case is != "":
		z.options.Log.Warn("waiting for "+is, "error", trouble)
	default:
		z.options.Log.Info(was + " answers")
	}
}

func culprit(trouble error) string {
	if _, ok := errors.AsType[admissionError](trouble); ok {
		return "the store"
	} else if trouble != nil {
		return "ZooKeeper"
	}
	return ""
}

// run serves one session after another.
func (z *ZooKeeper) run(ctx context.Context) {
	for ctx.Err() == nil && z.err == nil {
		s, err := openSession(z.address, z.options, z.note, &z.redial)
		if err != nil {
			z.err = err
			break
		}
		k := &keeper{ZooKeeper: z, session: s}
		z.err = k.serve(ctx)
		z.board.update(func(v *View) { v.Connected = false })
		s.close(ctx.Err() != nil && !z.abandoned.Load() || z.err != nil)
	}
	z.mu.Lock()
	c := z.want.campaign
	z.mu.Unlock()
	z.withdraw(c)
	close(z.done)
}
