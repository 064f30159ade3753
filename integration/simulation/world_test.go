package simulation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/regionserver"
)

const sessionTimeout = 6 * time.Second

// maxDrift is just within what the master allows for.
const maxDrift = 0.09

// A world is a cluster and its surroundings. It lives inside a synctest bubble.
type world struct {
	alarms  alarmCount
	t       *testing.T
	seed    uint64
	config  node.Config
	objects bool // The store cannot append, like S3.
	sharing bool // Every write to a directory goes through a log, and creates on S3 share commits.
	shared  sharingCounts
	disk    *store.Memory
	hub     *coord.Embedded
	owners  *owners
	weather atomic.Pointer[weather]
	// onStep, if set, runs before and after each durable write, command and row edit.
	onStep atomic.Pointer[func()]
	// onMessage, if set, sees each call before it is sent and after it is handled. It may block.
	// Its error is the caller's, in place of the call or of the reply.
	onMessage atomic.Pointer[func(message) error]
	// onStore, if set, is the same for each call to the store.
	onStore atomic.Pointer[func(*process, store.Call) error]
	// onGiveUp, if set, is told why a process has ended by itself, which otherwise fails the test.
	onGiveUp   atomic.Pointer[func(error)]
	storeCalls atomic.Int64
	log        *logbook
	trace      trace

	background   sync.WaitGroup
	idleCarriers chan func()
	ended        chan struct{}

	// programs holds the config of each server in a group, by address.
	programs map[string]node.Config
	// targets are addresses that faults strike more often than the rest.
	targets []string

	mu        sync.Mutex
	processes map[string]*process
	rolls     map[uint64]uint64
	cutUntil  map[link]time.Time
	joined    []*regionserver.Server // users' own
	sound     map[string][]byte      // the first bytes of each damaged log, as they were
}

// A process is one life of a master or a region server, or the clients.
type process struct {
	address           string
	life              context.Context
	kill              context.CancelFunc
	methods           map[string]handler
	session           coord.Coordinator
	role              *node.Role
	thawAt            atomic.Pointer[time.Time]
	expired, stopping atomic.Bool
	drift             float64 // how much slower its clock runs
}

func newProcess(address string) *process {
	p := &process{address: address, methods: map[string]handler{}}
	p.life, p.kill = context.WithCancel(context.Background())
	return p
}

// run is called at every seam. It waits while the process is frozen, and reports whether it lives.
func (p *process) run() bool {
	if at := p.thawAt.Load(); at != nil && time.Until(*at) > 0 {
		select {
		case <-time.After(time.Until(*at)):
		case <-p.life.Done():
		}
	}
	return p.life.Err() == nil
}

func (p *process) isMaster() bool { return strings.HasPrefix(p.address, "master") }

var addresses = []string{"master-a:1", "master-b:1", "server-a:1", "server-b:1", "server-c:1"}

// newWorld starts two masters and three region servers, and stops them when the test ends.
func newWorld(t *testing.T, seed uint64, config node.Config, objects bool, prepare ...func(*world)) *world {
	w := &world{
		t: t, seed: seed, config: config, objects: objects, disk: store.NewMemory(), hub: coord.NewEmbedded(),
		owners: newOwners(t), processes: map[string]*process{}, rolls: map[uint64]uint64{}, cutUntil: map[link]time.Time{},
		sound: map[string][]byte{}, programs: map[string]node.Config{}, log: newLogbook(t), idleCarriers: make(chan func()), ended: make(chan struct{}),
	}
	w.weather.Store(&weather{})
	t.Cleanup(func() {
		for _, p := range w.all() {
			p.kill()
		}
		close(w.ended)
		w.background.Wait()
	})
	for _, step := range prepare {
		step(w)
	}
	w.heal()
	return w
}

func (w *world) session() time.Duration { return cmp.Or(w.config.SessionTimeout, sessionTimeout) }

func (w *world) lookup(address string) *process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.processes[address]
}

func (w *world) all() []*process {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.SortedFunc(maps.Values(w.processes), func(a, b *process) int { return strings.Compare(a.address, b.address) })
}

// leader returns the master that the coordinator has elected, or failing that the first.
func (w *world) leader() *process {
	session := w.hub.Session()
	defer session.Close()
	if view, _ := session.View(); view.Master != "" {
		return w.lookup(view.Master)
	}
	return w.lookup(addresses[0])
}

func (w *world) step() {
	if hook := w.onStep.Load(); hook != nil {
		(*hook)()
	}
}

// start begins a new life at an address, and ends any earlier one. That one's session lingers.
func (w *world) start(address string) {
	if old := w.lookup(address); old != nil {
		old.kill()
	}
	p, config := newProcess(address), w.config
	own := w.programs[address]
	config.Group, config.Handlers, config.Zone, config.Weight = own.Group, own.Handlers, own.Zone, own.Weight
	p.session, config.DialOptions = w.hub.Session(), w.dialOptions(p)
	config.Logger, p.drift = w.log.of(address), maxDrift*float64(w.dice(address, "drift").IntN(2))
	if own.Group == ownGroup {
		w.mu.Lock()
		w.processes[address] = p
		w.mu.Unlock()
		w.background.Go(func() {
			w.runOwn(p, own.Lease)
			_ = p.session.Close()
		})
		return
	}
	newRole := node.NewRegionServer
	if p.isMaster() {
		newRole = node.NewMaster
	}
	var err error
	if p.role, err = newRole(config, node.Parts{Address: address, Services: p, Store: w.storeFor(p), Coordinator: p.session, Methods: &w.alarms}); err != nil {
		w.t.Errorf("starting %s: %v", address, err)
		p.kill()
		return
	}
	w.mu.Lock()
	w.processes[address] = p
	w.mu.Unlock()
	w.background.Go(func() {
		_ = p.role.Start(p.life) // It fails only if it is killed or expired first.
		select {
		case <-p.life.Done():
		case <-p.role.Done():
			if p.stopping.Load() {
				_ = p.session.Close()
			} else if heard := w.onGiveUp.Load(); heard != nil {
				(*heard)(p.role.Err())
				p.kill()
			} else {
				w.t.Errorf("%s gave up: %v", address, p.role.Err())
			}
		}
		p.role.Crash()
		time.Sleep(w.session())
		_ = p.session.Close()
	})
}

// freeze stops a process at its next seam for a while. Past the session timeout it loses its
// session for good, and wakes as one that is cut off from the coordinator.
func (w *world) freeze(p *process, d time.Duration) {
	at := time.Now().Add(d)
	p.thawAt.Store(&at)
	if d > w.session() {
		w.background.Go(func() {
			time.Sleep(w.session())
			w.expire(p)
		})
	}
}

func (w *world) expire(p *process) {
	p.expired.Store(true)
	_ = p.session.Close()
}

// heal restarts every process that is dead or has lost its session.
func (w *world) heal() {
	for _, address := range slices.Concat(addresses, slices.Sorted(maps.Keys(w.programs))) {
		if p := w.lookup(address); p == nil || p.life.Err() != nil || p.expired.Load() {
			w.start(address)
		}
	}
}

// dial returns a client that waits out any fault that a test injects.
func (w *world) dial(name string) *client.Client {
	c, err := client.Dial(context.Background(), strings.Join(addresses, ","),
		client.WithTimeout(10*time.Minute), client.WithDialOptions(w.dialOptions(newProcess(name))...))
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = c.Close() })
	return c
}
