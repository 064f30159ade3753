package regionserver

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/member/lease"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A program is a user's Handler as a [member.Handler] and a [member.Kind]. It has no access to the store,
// so it renews its lease through any node, and serves only while that is held.
type program struct {
	Handler
	member *member.Member
}

func (p *program) Prepare(ctx context.Context, current region.Route, retiring bool) error {
	if preparer, ok := p.Handler.(Preparer); ok {
		return preparer.Prepare(ctx, current, retiring)
	}
	return nil
}

func (p *program) Measure(ctx context.Context, r region.Route) (Size, error) {
	if measurer, ok := p.Handler.(Measurer); ok {
		return measurer.Measure(ctx, r)
	}
	return Size{}, nil
}

func (p *program) Lease(id *wire.Incarnation) lease.Config {
	ask := func(ctx context.Context, node grpc.ClientConnInterface) error {
		reply, err := wire.NewGatewayClient(node).Lease(ctx, id)
		if reply.GetDead() {
			return lease.ErrDead
		}
		return err
	}
	length := p.member.Config().Lease
	return lease.Config{
		Length: length, Every: length / 5,
		Timeout: length / 2, // A frozen node has to be given up while there is still time to ask another.
		Renew:   func(ctx context.Context) error { return p.member.AskNode(ctx, ask) },
	}
}

var errNoStore = region.Errorf(region.ErrInvalid, "this server keeps its own state, and has no store")

func (*program) Verify(context.Context, region.Route, wire.Verify_Mode) error { return errNoStore }
func (*program) ProbeStore(context.Context) error                             { return errNoStore }
func (*program) Lapsed(l *lease.Lease) time.Duration                          { return l.Lapsed() }
func (*program) Charged(region.Route) float64                                 { return 0 }
func (*program) Report(*wire.Report)                                          {}
func (*program) Configure(*wire.PollResponse)                                 {}
