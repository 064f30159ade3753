// Package owner makes a server of the row store a [member.Member].
//
// Such a server renews its lease by reading the store itself, and the lease is short, so that a failover is quick.
// A slow store would then stop it from serving. So a call may also begin without the lease, and is then confirmed as
// it ends, by a renewal of its own. That is safe because the call's result is kept back until then.
package owner

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/format"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	// defaultLease costs a read of the store each third of it, and a failover has to wait it out.
	defaultLease = 400 * time.Millisecond
	// A server that has heard nothing from the store for silentAfter begins no call until it does. Its
	// writes could not be acknowledged, but they might outrun a successor who is trying to claim the shard.
	silentAfter = 2 * time.Second
	// Opening a region is mostly a wait for the store, so a command opens as many at once as a move pauses.
	openers = 128
)

// Regions are those of the row store.
type Regions interface {
	member.Handler
	// Released returns, once each, the retired shards of which a region has ceased to need some chunks.
	Released() []string
	// Damaged counts, by table, the regions that are known to be damaged.
	Damaged() map[string]uint32
	// Unfit says why the server refuses every method of some table, if it does.
	Unfit() error
	// Parked returns some of the methods that it does not run, since they have ended a process.
	Parked() []*wire.Parked
	// UseCommitIntervals is given milliseconds by table, as the master has them.
	UseCommitIntervals(map[string]uint32)
}

// An Owner knows which regions a server of the row store owns.
type Owner struct {
	*member.Member
	*Health
	regions Regions
	stop    context.CancelFunc
	probing sync.WaitGroup
}

// New returns an owner that has not joined.
func New(config member.Config, s store.Store) (_ *Owner, err error) {
	session := cmp.Or(config.SessionTimeout, member.DefaultSessionTimeout)
	config.Lease = cmp.Or(config.Lease, min(defaultLease, session.Truncate(time.Millisecond)/4))
	config.Format, config.Openers = format.Current, openers
	o := &Owner{}
	if o.Member, err = member.New(config, o); err != nil {
		return nil, err
	}
	o.Health = newHealth(s, o.Config().Logger.With("server", config.Endpoint))
	ctx, stop := context.WithCancel(context.Background())
	o.stop = stop
	o.probing.Go(func() { o.run(ctx) })
	o.probing.Go(func() { o.watch(ctx) })
	return o, nil
}

// Join waits until the store has the current format, and is then [member.Member.Join].
func (o *Owner) Join(ctx context.Context, regions Regions) error {
	if err := format.Await(ctx, o.store, o.log); err != nil {
		return err
	}
	_ = o.CheckStore(ctx) // It learns which cluster this is. If it fails, the next check does.
	o.regions = regions
	return o.Member.Join(ctx, regions)
}

// Close is for when the server has stopped serving. Until then its presence in the store says that it may be.
func (o *Owner) Close() {
	o.stop()
	o.probing.Wait()
}

// Enter begins a call in the region that holds key. If it succeeds, [Owner.Leave] must follow.
func (o *Owner) Enter(ctx context.Context, table, key string) (call member.Call, err error) {
	if err := o.Member.Enter(ctx, table, key, &call); err != nil {
		return call, err
	}
	if l := call.Lease(); !l.Held() && !inTouch(l) {
		if cause := l.Confirm(ctx); cause != nil {
			call.Leave()
			return call, call.Refusal(key, cause)
		}
	}
	call.Count(key)
	return call, nil
}

func inTouch(l *lease.Lease) bool {
	silence, failure := l.Unanswered()
	return failure == nil && silence < silentAfter && !l.Revoked()
}

// Leave ends a call. If it fails, another server may have owned the region meanwhile, and the call's result must be dropped.
func (o *Owner) Leave(ctx context.Context, call member.Call) error {
	defer call.Leave()
	if call.Lease().Held() {
		return nil
	}
	if cause := call.Lease().Confirm(ctx); cause != nil {
		return call.Doubt(cause)
	}
	return nil
}

// Lease waits long for each renewal, since a late answer still confirms calls.
func (o *Owner) Lease(id *wire.Incarnation) lease.Config {
	o.joined(id.GetStartCode())
	c := o.Config()
	return lease.Config{Length: c.Lease, Every: c.Lease / 3, Timeout: max(c.SessionTimeout, member.DefaultSessionTimeout), Renew: o.renew}
}

// Lapsed counts only the time in which no call could begin.
func (o *Owner) Lapsed(l *lease.Lease) time.Duration {
	silence, _ := l.Unanswered()
	return max(0, silence-max(silentAfter, o.Config().Lease))
}

// Report tells the master of trouble with the store, and of chunks that it may sweep.
func (o *Owner) Report(report *wire.Report) {
	report.Released, report.Damaged = o.regions.Released(), o.regions.Damaged()
	if err := o.Trouble(); err != nil {
		report.StoreFault = err.Error()
	}
	if err := o.regions.Unfit(); err != nil {
		report.Unfit = err.Error()
	}
	report.Parked = o.regions.Parked()
}

// Configure takes the tables' commit intervals.
func (o *Owner) Configure(reply *wire.PollResponse) {
	o.regions.UseCommitIntervals(reply.GetCommitIntervalMillis())
}
