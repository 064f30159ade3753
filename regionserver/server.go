// Package regionserver lets a Go program own regions: it joins a group, is told which key ranges
// to open and close, and asks before each request whether the key is still its own.
//
// It promises that while [Server.Serve] succeeds for a key on one server, it succeeds on no
// other, provided that clocks run at about the same rate. That rests on a lease, which the server
// renews through any node of the cluster, so serving never depends on the master. A process that is
// frozen inside a call may still write elsewhere when it thaws, lease or no lease: fence your own
// storage with the route's epoch.
//
// A server that has been declared dead closes its regions as [Lost] and joins again by itself.
// A region that gets no requests costs about two hundred bytes, and no goroutine or timer.
package regionserver

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/member/executable"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// A Server is one member of a group. Its methods are safe to call side by side.
type Server struct{ member *member.Member }

// Join makes this program a region server, and returns once it holds its lease. It waits for a
// master for as long as ctx allows; ctx has no effect after that. The handler may be called before
// Join returns.
func Join(ctx context.Context, c Config, handler Handler) (_ *Server, err error) {
	switch {
	case c.Group == "": // It would be handed -ROOT-.
		return nil, region.Errorf(region.ErrInvalid, "a region server needs a Group")
	case handler == nil:
		return nil, region.Errorf(region.ErrInvalid, "a region server needs a Handler")
	}
	if err := rpc.CheckToken(c.Token); err != nil {
		return nil, err
	}
	token := grpc.WithPerRPCCredentials(rpc.FixedTokens(c.Token).Credentials(c.Insecure))
	p := &program{Handler: handler}
	p.member, err = member.New(member.Config{
		Cluster: c.Cluster, Group: c.Group, Endpoint: c.Endpoint, Zone: c.Zone, Weight: c.Weight, TLS: c.TLS,
		SessionTimeout: c.SessionTimeout, Lease: c.Lease, HandlerTimeout: c.HandlerTimeout, Grace: c.Grace,
		Build: executable.Build(), Logger: c.Logger, DialOptions: append([]grpc.DialOption{token}, c.DialOptions...),
	}, p)
	if err != nil {
		return nil, err
	}
	if err := p.member.Join(ctx, p); err != nil {
		return nil, err
	}
	return &Server{p.member}, nil
}

// Done closes when the server has stopped for good: after [Server.Shutdown], or because a newer
// program has joined with the same Endpoint. [Server.Err] then says so, as [region.ErrExists].
func (s *Server) Done() <-chan struct{} { return s.member.Done() }

// Err returns why the server has stopped by itself, or nil.
func (s *Server) Err() error { return s.member.Err() }

// Regions returns how many regions are open.
func (s *Server) Regions() int { return s.member.Regions() }

// Leased reports whether the server holds its lease, without which it serves nothing.
func (s *Server) Leased() bool { return s.member.Leased() }

// Shutdown has the master hand the server's regions to others, closes any that nobody can take,
// and leaves the cluster. If no master answers for two seconds, it closes them all and leaves the
// rest to failover. If ctx is done, or ends meanwhile, it closes them as [Lost] and tells nobody.
// It returns an error only if some region did not close in time.
func (s *Server) Shutdown(ctx context.Context) error { return s.member.Shutdown(ctx) }
