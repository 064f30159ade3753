package node

import (
	"context"
	"sync"

	"golang.org/x/time/rate"

	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// denials passes some of a server's denials on to the master's audit trail. A flood is cut down to one a second.
type denials struct {
	of      *instance
	allowed *rate.Limiter
	ctx     context.Context
	cancel  context.CancelFunc
	sending sync.WaitGroup
}

func newDenials(of *instance) *denials {
	const burst = 20
	d := &denials{of: of, allowed: rate.NewLimiter(1, burst)}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

func (d *denials) report(event *wire.AuditEvent) {
	if d.allowed.Allow() {
		d.sending.Go(func() { // The client's timeout bounds it. With no master, the metrics still count it.
			_, _ = session.CallMaster(d.ctx, d.of.role.client.Session(), "note a denial", wire.AdminClient.Note, event)
		})
	}
}

// close is for after the port has closed.
func (d *denials) close() {
	d.cancel()
	d.sending.Wait()
}
