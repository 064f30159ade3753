// Package access decides who may call what.
//
// One table lists every method with its rule; what is not in it is refused to all. The cluster's
// secret is known without the catalog, so nodes can always talk to one another. A user's rights are
// read from the catalog: a grant holds from the next call, and a revocation within two seconds. If
// the catalog cannot be read for longer than that, users wait: their rights may have been revoked.
//
// The handlers know nothing of users. A rule checks the request, and removes from the reply the
// routes and the keys that the caller may not see.
package access

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/base/recent"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxAccounts = 16_384
	maxSubjects = 65_536
)

func rightsPolicy(keys int) recent.Policy {
	return recent.Policy{Keys: keys, RefreshAfter: time.Second, StaleAfter: 2 * time.Second, ReadTimeout: 5 * time.Second}
}

// membersPolicy is for the calls by which a program that has joined a group stays in it. They give no rows, and to
// refuse them while the catalog fails over would have every such program declared dead.
func membersPolicy() recent.Policy {
	policy := rightsPolicy(maxAccounts)
	policy.Patience, policy.LastResort = time.Second, time.Minute
	return policy
}

// accounts hold nil for a user who does not exist.
type accounts = recent.Cache[string, *account]

// The caller may be anybody, so the cause is not for it.
var errUnchecked = region.Errorf(region.ErrUnavailable, "cannot check the token's rights: %s cannot be read", region.CatalogTable)

// A Reader reads one row of the catalog, as a [catalog.RowGetter] does.
type Reader func(ctx context.Context, key string) (columns map[string]string, version uint64, err error)

// A Gate authenticates and authorizes the calls to one server.
type Gate struct {
	// Denied, if it is set before the first call, is told of each denial. It must not block.
	Denied func(*wire.AuditEvent)
	// Locate, which is set before the first call too, reads a key's route from the index with the node's own rights.
	Locate func(ctx context.Context, table, key string) (region.Route, error)

	secrets  *rpc.Tokens
	shares   *admit.Shares
	accounts *accounts
	members  *accounts // by membersPolicy
	subjects *recent.Cache[string, catalog.Subject]
	// strangers pays for the reads that unknown tokens cause, and appeals for those that check a
	// denial. They are apart so that no flood of bad tokens delays a new grant.
	strangers, appeals *rate.Limiter
	polls              openPolls
}

// NewGate returns a gate for a cluster that has a secret.
func NewGate(secrets *rpc.Tokens, limits admit.Limits, read Reader) *Gate {
	g := &Gate{
		secrets: secrets, shares: admit.NewShares(limits),
		strangers: rate.NewLimiter(readsPerSecond, readsPerSecond), appeals: rate.NewLimiter(readsPerSecond, readsPerSecond),
	}
	readUser := func(ctx context.Context, name string) (*account, error) { return readAccount(ctx, read, name) }
	g.accounts, g.members = recent.New(rightsPolicy(maxAccounts), readUser), recent.New(membersPolicy(), readUser)
	g.subjects = recent.New(rightsPolicy(maxSubjects), func(ctx context.Context, scope string) (catalog.Subject, error) {
		return catalog.SubjectOf(scope, func(key string) (map[string]string, uint64, error) { return read(ctx, key) })
	})
	return g
}

// Close ends the gate's reads. No call may be running.
func (g *Gate) Close() {
	g.accounts.Close()
	g.members.Close()
	g.subjects.Close()
}

var (
	errNoToken  = region.Errorf(region.ErrDenied, "this cluster needs a token: give --token-file")
	errBadToken = region.Errorf(region.ErrDenied, "the token is neither a user's nor the cluster's secret: check --token-file")
)

// identify returns the account of a token as of since, or lately if that is zero. The cluster's secret has none.
func (g *Gate) identify(ctx context.Context, from *accounts, token string, since time.Time) (*account, error) {
	if token == "" {
		return nil, errNoToken
	}
	if g.secrets.Accept(token) {
		return nil, nil
	}
	name, ok := catalog.TokenUser(token)
	if !ok {
		return nil, errBadToken
	}
	if knownTo(from, token) == nil {
		if !g.strangers.Allow() {
			return nil, region.Errorf(region.ErrUnavailable, "this node is checking its limit of %d unknown tokens a second", readsPerSecond)
		}
		since = time.Now()
	}
	a, err := from.Since(ctx, name, since)
	if a == nil && from.Peek(name) == nil {
		from.Forget(name) // Names that nobody has must not push users out.
	}
	if err != nil {
		return nil, errUnchecked
	}
	if a == nil || !a.accepts(token) {
		return nil, errBadToken
	}
	return a, nil
}

// Unary is the interceptor for calls. Its messages are of any type because gRPC's are.
func (g *Gate) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	return g.check(ctx, rpc.TokenOf(ctx), info.FullMethod, request, handler)
}

// Stream is the interceptor for streams. One that shows routes also calls [Gate.MayRead].
func (g *Gate) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx := stream.Context()
	if _, err := g.check(ctx, rpc.TokenOf(ctx), info.FullMethod, nil, onlyAsking); err != nil {
		return err
	}
	return handler(server, stream) // Not within check, which tries again what was denied.
}

func onlyAsking(context.Context, any) (any, error) { return nil, nil }

// MayRead says why the caller of ctx may not read all of a table or a view. A nil gate lets anybody.
func (g *Gate) MayRead(ctx context.Context, table string) error {
	if g == nil {
		return nil
	}
	_, err := g.authorize(ctx, rpc.TokenOf(ctx), method{rule: onTable(catalog.Read)}, &wire.PageRequest{Table: table}, onlyAsking)
	return err
}

func (g *Gate) check(ctx context.Context, token, name string, request any, handler grpc.UnaryHandler) (any, error) {
	m, listed := methods[name]
	switch {
	case !listed:
		return nil, region.Errorf(region.ErrDenied, "nobody may call %s", name)
	case m.public:
		return handler(ctx, request)
	}
	m.name = name
	reply, err := g.authorize(ctx, token, m, request, handler)
	if g.Denied != nil && errors.Is(err, region.ErrDenied) {
		message, _ := request.(proto.Message)
		event := audit.Of(name, message)
		if user, ok := catalog.TokenUser(token); ok && g.known(token) != nil {
			event.User = user
		}
		event.Outcome = audit.Outcome(err)
		g.Denied(event)
	}
	return reply, err
}

// known returns the account of a token as it was last read, however long ago, or nil.
func (g *Gate) known(token string) *account {
	return cmp.Or(knownTo(g.accounts, token), knownTo(g.members, token))
}

func knownTo(cache *accounts, token string) *account {
	name, _ := catalog.TokenUser(token)
	if a := cache.Peek(name); a != nil && a.accepts(token) {
		return a
	}
	return nil
}

// authorize goes by the rights last read, and before it denies, by the rights as they are now.
func (g *Gate) authorize(ctx context.Context, token string, m method, request any, handler grpc.UnaryHandler) (any, error) {
	var since time.Time
	if m.current {
		since = time.Now()
	}
	from := g.accounts
	if m.joined {
		from = g.members
	}
	for {
		user, err := g.identify(ctx, from, token, since)
		if err != nil {
			return nil, err
		} else if user == nil {
			return handler(m.signed(ctx, audit.Secret), request)
		}
		c := &call{ctx: m.signed(ctx, user.name), gate: g, token: token, user: user, since: since, handler: handler}
		reply, err := g.shares.Within(user.name, m.name, func() (any, error) { return m.rule(c, request) })
		if c.err != nil {
			return nil, c.err
		} else if err == nil {
			c.redactReply(reply)
			return reply, nil
		}
		if _, denied := errors.AsType[denial](err); !denied || !since.IsZero() || !g.appeals.Allow() {
			return nil, c.redact(err)
		}
		since = time.Now()
	}
}

// readsPerSecond is how often each of a gate's budgets lets it read the catalog.
const readsPerSecond = 200
