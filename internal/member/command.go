package member

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// maxCommands bounds the commands that have been admitted and not yet reported. The master offers
// the rest again.
const maxCommands = 256

// censusEvery is the least time between polls that count the regions. A command that changes them reports its own census.
const censusEvery = 100 * time.Millisecond

// A command is one order of the master's, from its admission until its result has been delivered.
type command struct {
	*wire.Command
	routes    []region.Route
	malformed error
	// changes is the positions of routes in key order, if the command opens or closes them.
	changes []int
	ran     chan struct{}
}

// keepPolling is the heartbeat. It admits commands in order of mark, and returns when ctx has
// ended and they all have.
func (in *incarnation) keepPolling(ctx context.Context) {
	var (
		admitted *wire.Mark
		changing []*command // those that may still be opening or closing regions
		slots    = semaphore.NewWeighted(maxCommands)
		running  sync.WaitGroup
		backoff  = newBackoff()
		answered = time.Now()
		counted  time.Time
		missed   bool // The master's absence has been logged.
	)
	defer running.Wait()
	for ctx.Err() == nil {
		request := &wire.PollRequest{
			Incarnation: in.id, Admitted: admitted, Report: in.report(), Zone: in.member.config.Zone, Weight: in.member.config.Weight,
		}
		// A census is as long as the list of tables, and a poll follows each command. So it is not in every one.
		if time.Since(counted) >= censusEvery {
			request.Report.Census, counted = in.census(), time.Now()
		}
		reply, err := askMaster(ctx, in.member, wire.MembershipClient.Poll, request)
		if err != nil {
			counted = time.Time{} // The next may be to another master.
		}
		if errors.Is(err, region.ErrConflict) {
			in.end(err)
			return
		}
		if err == nil {
			answered, missed = time.Now(), false
			in.member.caps.set(reply.GetMaxRates())
			in.member.kind.Configure(reply)
		} else if !missed && time.Since(answered) > masterPatience && ctx.Err() == nil {
			in.member.log.Warn("no master answers; serving goes on", "cause", err)
			missed = true
		}
		before := admitted
		for _, m := range reply.GetCommands() {
			if rpc.CompareMarks(m.GetMark(), admitted) <= 0 {
				continue
			}
			if !slots.TryAcquire(1) {
				break
			}
			admitted = m.GetMark()
			c := newCommand(m)
			changing = slices.DeleteFunc(changing, (*command).hasRun)
			earlier := slices.Clone(changing)
			if len(c.changes) > 0 {
				changing = append(changing, c)
			}
			running.Go(func() {
				in.finish(ctx, in.runAfter(ctx, c, earlier), len(c.changes) > 0)
				slots.Release(1)
			})
		}
		changing = slices.DeleteFunc(changing, (*command).hasRun)
		// A master that offers only what cannot be admitted answers at once, and must not be hammered.
		if err != nil || len(reply.GetCommands()) > 0 && admitted == before {
			_ = backoff.Sleep(ctx) // The loop's condition sees the same error.
		} else {
			backoff.Reset()
		}
	}
}

func newCommand(m *wire.Command) *command {
	c := &command{Command: m, ran: make(chan struct{})}
	switch order := m.GetCommand().(type) {
	case *wire.Command_Prepare:
		c.routes, c.malformed = rpc.Unpack(order.Prepare.GetRoutes())
	case *wire.Command_Measure:
		c.routes, c.malformed = rpc.Unpack(order.Measure)
	case *wire.Command_Successors:
		c.routes, c.malformed = rpc.Unpack(order.Successors)
	case *wire.Command_Verify:
		c.routes, c.malformed = rpc.Unpack(order.Verify.GetRoutes())
	case *wire.Command_Open:
		c.routes, c.malformed = rpc.Unpack(order.Open.GetRoutes())
		c.changes = inOrder(c.routes)
	case *wire.Command_Close:
		c.routes, c.malformed = rpc.Unpack(order.Close.GetRoutes())
		c.changes = inOrder(c.routes)
	case *wire.Command_Owned, *wire.Command_ProbeStore, *wire.Command_Survey:
	default:
		c.malformed = errors.New("it is of a kind that this version does not know")
	}
	return c
}

func (c *command) hasRun() bool {
	return wait.Closed(c.ran)
}

// collides reports whether both commands open or close some key.
func (c *command) collides(other *command) bool {
	for mine, theirs := c.changes, other.changes; len(mine) > 0 && len(theirs) > 0; {
		a, b := &c.routes[mine[0]], &other.routes[theirs[0]]
		switch {
		case a.Table == b.Table && a.Overlaps(b.Range):
			return true
		case compareRoutes(a, b) < 0:
			mine = mine[1:]
		default:
			theirs = theirs[1:]
		}
	}
	return false
}

// runAfter runs c once the earlier commands that touch its keys have run. It returns nil if there
// is no honest result to report.
func (in *incarnation) runAfter(ctx context.Context, c *command, earlier []*command) *wire.FinishRequest {
	defer close(c.ran)
	for _, other := range earlier {
		if c.collides(other) {
			<-other.ran
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	result, err := in.execute(ctx, c)
	if err != nil {
		refusal := region.Errorf(region.ErrInvalid, "%s cannot understand a command: %v", in.member.config.Endpoint, err)
		return &wire.FinishRequest{Incarnation: in.id, Mark: c.GetMark(), Refusal: rpc.WireError(refusal)}
	}
	return result
}

func (in *incarnation) execute(ctx context.Context, c *command) (*wire.FinishRequest, error) {
	if c.malformed != nil {
		return nil, c.malformed
	}
	result := &wire.FinishRequest{Incarnation: in.id, Mark: c.GetMark(), Failures: map[uint32]*wire.Error{}}
	var errs []error
	switch order := c.GetCommand().(type) {
	case *wire.Command_Prepare:
		errs = in.prepare(ctx, c.routes, order.Prepare.GetRetiring())
	case *wire.Command_Open:
		predecessors, err := rpc.Unpack(order.Open.GetPredecessors())
		if err != nil {
			return nil, err
		}
		errs = in.open(ctx, c.routes, predecessors, order.Open)
	case *wire.Command_Close:
		errs = in.close(ctx, c.routes, reasonOf(order.Close.GetReason()))
	case *wire.Command_Verify:
		errs = in.member.each(ctx, "Verify", c.routes, func(ctx context.Context, r region.Route) error {
			return in.member.handler.Verify(ctx, r, order.Verify.GetMode())
		})
	case *wire.Command_Successors:
		remember(&in.handedOn, c.routes)
	case *wire.Command_Survey:
		result.Loads = in.survey()
	case *wire.Command_ProbeStore:
		errs = []error{in.member.kind.ProbeStore(ctx)}
	case *wire.Command_Measure:
		result.Loads = in.loads(ctx, c.routes)
	case *wire.Command_Owned:
		result.Routes = in.list(order.Owned)
	}
	for i, err := range errs {
		if err != nil {
			result.Failures[uint32(i)] = rpc.WireError(err)
		}
	}
	return result, nil
}

func reasonOf(m wire.Close_Reason) Reason {
	switch m {
	case wire.Close_REASON_RETIRING:
		return Retiring
	case wire.Close_REASON_DROPPED:
		return Dropped
	default:
		return Moving
	}
}

func (in *incarnation) prepare(ctx context.Context, routes []region.Route, retiring bool) []error {
	for i := 0; i < len(routes) && !retiring; i++ {
		in.expected.Add(routes[i].Hash(), struct{}{})
	}
	return in.member.each(ctx, "Prepare", routes, func(ctx context.Context, r region.Route) error {
		return in.member.handler.Prepare(ctx, r, retiring)
	})
}

// list answers an Owned command. It stops at the limit, if there is one, or else when the reply is full.
func (in *incarnation) list(m *wire.Owned) *wire.Routes {
	var packed rpc.Packer
	for o := range in.regions.overlapping(m.GetTable(), rpc.Range(m.GetRange())) {
		packed.Add(o.route())
		if len(packed.Routes().GetIds()) == int(m.GetLimit()) || packed.Bytes() > rpc.MaxMessageBytes*3/4 {
			break
		}
	}
	return packed.Routes()
}

// finish delivers a result to whichever master answers first.
func (in *incarnation) finish(ctx context.Context, result *wire.FinishRequest, changedRegions bool) {
	backoff := newBackoff()
	for result != nil && ctx.Err() == nil {
		if changedRegions {
			result.Census = in.census()
		}
		_, err := askMaster(ctx, in.member, wire.MembershipClient.Finish, result)
		switch {
		case err == nil:
			return
		case errors.Is(err, region.ErrConflict), errors.Is(err, region.ErrInvalid):
			in.end(err) // A master that cannot be told would wait for ever.
		}
		_ = backoff.Sleep(ctx) // The loop's condition sees the same error.
	}
}
