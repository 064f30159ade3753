// Package servers knows the region servers: which have joined, what they report, what they have been
// told to do, and which are dead.
//
// A wrong verdict of death costs a failover, never safety: a notice in the store stops the server
// from renewing its lease, and it does not count as [Server.Gone] until that has run out.
package servers

import (
	"context"
	"strconv"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/member/probe"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A Server is one incarnation of a region server.
type Server struct {
	Name, Group string
	StartCode   uint64
	// RowStore says that it is a node of the cluster, with a port and the store; otherwise it is a user's own program.
	RowStore bool

	version string
	build   string
	nonce   uint64
	session time.Duration

	// alive ends when it is declared dead, and gone closes once it also can no longer serve.
	alive   context.Context
	die     context.CancelFunc
	gone    chan struct{}
	mailbox mailbox
	// saving keeps its journal entries in the order in which they were made.
	saving *semaphore.Weighted

	status Status // under the roster's lock
}

// Status is what changes about a server. Copies are safe to keep: its map and slice are replaced, never written.
type Status struct {
	Load     Load
	Zone     string
	Weight   float64
	Draining bool
	// Damaged counts, by table, its regions that it has found damaged.
	Damaged map[string]uint32
	// Polled says that it has called in this term, and so is known to hold its lease.
	Polled bool
	// These are when a region last failed to open there, when one that was being moved did, and when one last came or went.
	failedOpen, failedMove, reshuffled time.Time

	// heard is when it last called, or when the term began.
	heard time.Time
	// expected is by when it should call again.
	expected time.Time
	// unanswered is when a change or a recovery last called it, unless a call has succeeded since.
	unanswered time.Time
	// hungUp is when its last poll was cut short, if it was.
	hungUp time.Time
	lease  time.Duration
	census uint64 // the number of the one that gave Load.Regions
	// present says that this master has seen its presence in the store.
	present bool

	// reach is what the probes of its address have found since reachSince. The last began when it was examined.
	reach                probe.Outcome
	reachSince, examined time.Time
	// displaced says that another process has answered there.
	examining, displaced bool

	// lapsed is for how long it has been unable to serve, and storeFault what it has had against the store since faultSince.
	lapsed     time.Duration
	storeFault string
	faultSince time.Time
	// unfit is why it refuses every method of some table.
	unfit string
	// Parked are some of the methods that it does not run.
	Parked []*wire.Parked
	// troubled is when it last reported that it could not serve.
	troubled            time.Time
	blaming, faultIsOwn bool
}

// sound reports whether it is in touch, and able to serve.
func (s Status) sound(now time.Time) bool {
	return s.Polled && s.lapsed == 0 && s.storeFault == "" && s.unfit == "" && now.Sub(s.heard) < silentAfter
}

// A Snapshot is a server as it stood at one moment.
type Snapshot struct {
	*Server
	Status
}

func newServer(rowStore bool, record *wire.ServerRecord) *Server {
	s := &Server{
		Name: record.GetServer(), Group: record.GetGroup(), StartCode: record.GetStartCode(), RowStore: rowStore,
		build:   record.GetBuild(),
		version: record.GetVersion(), nonce: record.GetNonce(), session: time.Duration(record.GetSessionTimeoutMillis()) * time.Millisecond,
		gone: make(chan struct{}), saving: semaphore.NewWeighted(1),
	}
	s.status = Status{Weight: 1, Draining: record.GetDraining(), heard: time.Now()}
	s.status.lease = s.leaseOf(record.GetLeaseMillis())
	s.alive, s.die = context.WithCancel(context.Background())
	return s
}

// leaseOf takes a lease that is not given, as in a record of format 1, for the longest that is allowed.
func (s *Server) leaseOf(millis uint64) time.Duration {
	if longest := s.session / 4; millis == 0 || millis > uint64(longest.Milliseconds()) {
		return longest
	}
	return time.Duration(millis) * time.Millisecond
}

func (s *Server) record(status Status) *wire.ServerRecord {
	return &wire.ServerRecord{
		Server: s.Name, Group: s.Group, Version: s.version, Build: s.build, StartCode: s.StartCode, Nonce: s.nonce,
		SessionTimeoutMillis: uint64(s.session.Milliseconds()), Dead: s.Dead(), Draining: status.Draining,
		LeaseMillis: uint64((status.lease + time.Millisecond - 1).Milliseconds()),
	}
}

func (s *Server) key() string { return strconv.FormatUint(s.StartCode, 10) }

// Dead reports whether it has been declared dead. It may still be serving.
func (s *Server) Dead() bool { return s.alive.Err() != nil }

// Gone reports whether it is dead and can no longer serve.
func (s *Server) Gone() bool {
	return wait.Closed(s.gone)
}

// AwaitGone returns once it is gone, or ctx has ended.
func (s *Server) AwaitGone(ctx context.Context) error {
	select {
	case <-s.gone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
