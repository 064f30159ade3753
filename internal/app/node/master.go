package node

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/app/gateway"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master"
	"github.com/rootmeta/rootmeta/region"
)

// NewMaster registers a master's services with the parts. It does no I/O.
func NewMaster(config Config, parts Parts) (*Role, error) {
	config, err := config.complete("")
	if err != nil {
		return nil, err
	}
	r, err := newRole(config, parts, coord.Member{Role: coord.RoleMaster})
	if err != nil {
		return nil, err
	}
	d := &masterService{session: &candidacy{Coordinator: parts.Coordinator}}
	d.master, err = master.New(master.Config{
		Address: parts.Address, Alone: parts.Alone, Repair: config.Repair,
		Token: config.Credentials.Token, TLS: config.Credentials.TLS, DialOptions: config.DialOptions,
		SessionTimeout: config.SessionTimeout, CheckpointEntries: config.CheckpointEntries,
		SplitBytes: config.SplitBytes, MetaSplitRows: config.MetaSplitRows, SplitRate: config.SplitRate,
		MergeAfter: config.MergeAfter, BalanceEvery: config.BalanceEvery, CommitInterval: config.CommitInterval,
		Logger: config.Logger,
	}, parts.Store, d.session)
	if err != nil {
		return nil, errors.Join(err, r.disconnect())
	}
	d.master.Register(parts.Services)
	r.service = d
	return r, nil
}

// Leading reports whether the role is the active master.
func (r *Role) Leading() bool {
	d, ok := r.service.(*masterService)
	return ok && d.master.Leading()
}

// Settled returns once the role, a master, leads a cluster whose routes are all current.
func (r *Role) Settled(ctx context.Context) error {
	d, ok := r.service.(*masterService)
	if !ok {
		return region.Errorf(region.ErrInvalid, "%s is not a master", r.Address())
	}
	ctx, cancel := r.until(ctx)
	defer cancel()
	err := d.master.Settled(ctx)
	return cmp.Or(r.Err(), err)
}

type masterService struct {
	master  *master.Master
	session *candidacy
	cancel  context.CancelFunc // nil until start
	running sync.WaitGroup
}

func (d *masterService) start(ctx context.Context, fail func(error)) error {
	ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	d.running.Go(func() {
		if err := d.master.Run(ctx); err != nil {
			fail(err)
		}
	})
	return nil
}

func (d *masterService) stop(ctx context.Context) error {
	d.session.muted.Store(ctx.Err() != nil)
	if d.cancel != nil {
		d.cancel()
	}
	d.running.Wait()
	return nil
}

func (d *masterService) describe(line *wire.ServerInfo) {
	view, _ := d.session.View()
	switch {
	case d.master.Leading():
	case view.Connected && view.Master == line.GetServer():
		line.Trouble = "is elected, and waits for the store to take up its term"
	default:
		line.Role = gateway.RoleStandby
	}
}

func (d *masterService) serving() bool { return true }

// A candidacy is a session that does not resign once it is muted, as a master that has crashed does not.
type candidacy struct {
	coord.Coordinator
	muted atomic.Bool
}

func (s *candidacy) Campaign(ctx context.Context, server string) (<-chan struct{}, func(), error) {
	lost, resign, err := s.Coordinator.Campaign(ctx, server)
	if err != nil {
		return nil, nil, err
	}
	return lost, func() {
		if !s.muted.Load() {
			resign()
		}
	}, nil
}
