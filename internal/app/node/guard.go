package node

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/internal/app/access"
	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

// checkExposure refuses to let other machines reach a port that is open to all, or in the clear.
func (c Config) checkExposure(flag string, b binding) error {
	if c.Insecure || b.loopback() {
		return nil
	}
	var missing []string
	if c.Certificates == nil {
		missing = append(missing, "TLS (--tls-cert, --tls-key, --tls-ca)")
	}
	if c.Secrets == nil {
		missing = append(missing, "a secret (--token-file)")
	}
	if len(missing) == 0 {
		return nil
	}
	return region.Errorf(region.ErrInvalid, "%s %s is beyond loopback, which needs %s; or give --insecure",
		flag, region.Escape(net.JoinHostPort(b.host, b.port)), strings.Join(missing, " and "))
}

// checkSecret refuses what a header cannot carry unchanged. The node would wait for ever for its own calls.
func checkSecret(secret string) error {
	if secret != strings.TrimSpace(secret) {
		return region.Errorf(region.ErrInvalid, "a token must be printable ASCII, with no space or line ending around it")
	}
	return rpc.CheckToken(secret)
}

// secure checks, before any socket is opened, that the node may listen where it is told to. Then it
// has the node's calls show who makes them.
func (c Config) secure(b, web, api binding) (Config, error) {
	if err := checkSecret(c.Credentials.Token); err != nil {
		return c, err
	}
	c.Secrets, c.Credentials.Token = cmp.Or(c.Secrets, rpc.FixedTokens(c.Credentials.Token)), ""
	err := c.checkExposure("--listen", b)
	if err == nil && c.HTTP != "" {
		err = c.checkExposure("--http", web)
	}
	if err == nil && c.API != "" {
		err = c.checkExposure("--api", api)
	}
	err = cmp.Or(err, c.Secrets.UseAsSecrets())
	own := []grpc.DialOption{admit.AsNode(c.Secrets, c.Insecure)}
	if err == nil && c.Certificates != nil {
		err = c.Certificates.Check(b.advertisedHost)
		c.Credentials.TLS, own = c.Certificates.Client(), append(own, c.Certificates.DialOption())
	}
	if len(c.DialOptions) == 0 {
		own = append(own, rpc.Harmless{})
	}
	c.DialOptions = slices.Concat(own, c.DialOptions)
	return c, err
}

// guard returns what stands between an instance's port and its handlers. The limits come first,
// since checking a token may have to wait.
func (n *Node) guard(s *instance) ([]grpc.UnaryServerInterceptor, []grpc.ServerOption) {
	secret := n.config.Secrets
	s.limiter = admit.NewLimiter(n.limits(), secret)
	interceptors := []grpc.UnaryServerInterceptor{s.limiter.Unary}
	options := []grpc.ServerOption{grpc.ChainStreamInterceptor(s.limiter.Stream)}
	if n.config.Certificates != nil {
		options = append(options, n.config.Certificates.ServerOption())
	}
	if secret == nil {
		return interceptors, options
	}
	s.gate = access.NewGate(secret, n.limits(), func(ctx context.Context, key string) (map[string]string, uint64, error) {
		row, err := s.role.client.Table(region.CatalogTable).Get(ctx, key) // The port serves only once there is a role.
		return row.Columns, row.Version, err
	})
	s.gate.Locate = func(ctx context.Context, table, key string) (region.Route, error) {
		return s.role.client.Session().Locator().Table(table).Current(ctx, key)
	}
	denials := newDenials(s)
	s.gate.Denied = denials.report
	n.cleanups = append(n.cleanups, func() error {
		denials.close()
		s.gate.Close()
		return nil
	})
	return append(interceptors, s.gate.Unary, n.connections.Vouch), append(options, grpc.ChainStreamInterceptor(s.gate.Stream))
}
