package master

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const maxRequestIDBytes = 64

// service answers the calls of all the master's gRPC services.
type service struct {
	wire.UnimplementedAdminServer
	wire.UnimplementedBulkServer
	wire.UnimplementedMembershipServer
	wire.UnimplementedRepairServer
	master *Master
}

// current returns the term that a request is for.
func (m *Master) current() (*term, error) {
	if t := m.leading.Load(); t != nil && !t.ended() {
		return t, nil
	}
	return nil, m.notLeading()
}

func (m *Master) notLeading() error {
	return region.Errorf(region.ErrUnavailable, "%s is a standby, not the master", m.config.Address)
}

// inTerm answers a request from the current term, unless a check of the request found a fault.
// If the term ends meanwhile, a failure is its end's.
func inTerm[Reply any](m *Master, fault error, answer func(*term) (*Reply, error)) (*Reply, error) {
	t, err := m.current()
	if err := cmp.Or(fault, err); err != nil {
		return nil, err
	}
	reply, err := answer(t)
	if err != nil && t.ended() {
		return nil, m.notLeading()
	}
	return reply, err
}

// An identified request has the id by which its caller polls for it.
type identified interface {
	proto.Message
	GetRequestId() string
}

// change is job for work that goes in the audit trail, under the name of the request's gRPC method.
func (m *Master) change(ctx context.Context, method string, req identified, fault error, work func(context.Context, *term) error) (*wire.Job, error) {
	user := audit.User(ctx)
	return m.job(ctx, req, fault, func(ctx context.Context, t *term) error {
		if m.emptied(ctx) { // A table that was made just now could not be read, and would fail the savepoint.
			return m.cluster.Emptied()
		}
		event := audit.Of(method, req)
		event.User = user
		return t.trail.Around(ctx, event, func() error { return work(ctx, t) })
	})
}

// job starts a caller's work unless it has been started, or a check of the request found a fault, and
// waits a little for it to end. Each kind of caller has its own prefix, so that none can take, or read
// the outcome of, another kind's job.
func (m *Master) job(ctx context.Context, req identified, fault error, work func(context.Context, *term) error) (*wire.Job, error) {
	id := req.GetRequestId()
	if id == "" || len(id) > maxRequestIDBytes {
		fault = cmp.Or(fault, region.Errorf(region.ErrInvalid, "a request id is 1 to %d bytes, not %d", maxRequestIDBytes, len(id)))
	}
	return inTerm(m, cmp.Or(fault, m.cluster.Emptied()), func(t *term) (*wire.Job, error) {
		return t.jobs.Poll(ctx, "request-"+id, func(ctx context.Context) error { return work(ctx, t) })
	})
}

// now is job for work that is quick, and the same however often it is done.
func (m *Master) now(fault error, work func(*term) error) (*wire.Job, error) {
	return inTerm(m, fault, func(t *term) (*wire.Job, error) { return &wire.Job{Done: true}, work(t) })
}

// anyTable checks the name of a table or a view.
func anyTable(name string) (string, error) { return catalog.Canonical(name), region.CheckTable(name) }

// userTable also refuses a system table.
func userTable(name string) (string, error) {
	if region.IsSystem(name) {
		return "", region.Errorf(region.ErrInvalid, "%s is a system table: it can only be read", name)
	}
	return anyTable(name)
}

// tableAndKey checks a key of any table.
func tableAndKey(table string, key []byte) (name, at string, err error) {
	name, err = anyTable(table)
	return name, string(key), cmp.Or(err, region.CheckKey(table, string(key)))
}
