package member

import (
	"cmp"
	"crypto/tls"
	"log/slog"
	"time"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/region"
)

// DefaultSessionTimeout is how long the master waits for a silent server, unless it is told.
const DefaultSessionTimeout = 6 * time.Second

const (
	minLease              = 20 * time.Millisecond
	minWeight, maxWeight  = 0.01, 1000
	defaultHandlerTimeout = 30 * time.Second
	minSessionTimeout     = 100 * time.Millisecond
	maxEndpointBytes      = 512
)

// Config is as package regionserver describes it, with three more fields.
type Config struct {
	Cluster, Group, Endpoint, Token, Zone        string
	Weight                                       float64
	TLS                                          *tls.Config
	SessionTimeout, Lease, HandlerTimeout, Grace time.Duration
	Logger                                       *slog.Logger
	DialOptions                                  []grpc.DialOption

	// Format is that of the store which the server writes, or 0 if it keeps its own state.
	Format uint64
	// Build says which build of the user's program this is, if it is one.
	Build string
	// Openers is how many regions one command opens or closes at once. The default is 16.
	Openers int
}

// complete returns c with its defaults, or says what is wrong with it.
func (c Config) complete() (Config, error) {
	// The master learns these in milliseconds, and must not take the lease for shorter than it is.
	c.SessionTimeout = cmp.Or(c.SessionTimeout, DefaultSessionTimeout).Truncate(time.Millisecond)
	longest := c.SessionTimeout / 4
	c.Lease = cmp.Or(c.Lease, longest).Truncate(time.Millisecond)
	c.HandlerTimeout = cmp.Or(c.HandlerTimeout, defaultHandlerTimeout)
	c.Grace = cmp.Or(c.Grace, c.HandlerTimeout/10)
	c.Openers = cmp.Or(c.Openers, fanOutWorkers)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if err := CheckStanding(c.Zone, c.Weight); err != nil {
		return c, err
	}
	switch {
	case c.Endpoint == "":
		return c, region.Errorf(region.ErrInvalid, "a region server needs an Endpoint: the address at which clients reach it")
	case len(c.Endpoint) > maxEndpointBytes:
		return c, region.Errorf(region.ErrInvalid, "the endpoint is %d bytes long; the limit is %d", len(c.Endpoint), maxEndpointBytes)
	case region.Escape(c.Endpoint) != c.Endpoint:
		return c, region.Errorf(region.ErrInvalid, "the endpoint %s is not printable text", region.Escape(c.Endpoint))
	case c.SessionTimeout < minSessionTimeout:
		return c, region.Errorf(region.ErrInvalid, "the session timeout is %v; the least is %v", c.SessionTimeout, minSessionTimeout)
	case c.Lease < minLease || c.Lease > longest:
		return c, region.Errorf(region.ErrInvalid, "the lease is %v; it must be from %v to a quarter of the session timeout, %v", c.Lease, minLease, longest)
	case c.HandlerTimeout < 0:
		return c, region.Errorf(region.ErrInvalid, "the handler timeout is %v; it cannot be negative", c.HandlerTimeout)
	case c.Grace < 0 || c.Grace >= c.HandlerTimeout:
		return c, region.Errorf(region.ErrInvalid, "the grace is %v; it must be above zero, and below the handler timeout of %v", c.Grace, c.HandlerTimeout)
	case c.Group != "":
		return c, region.CheckName("group", c.Group)
	}
	return c, nil
}

// CheckStanding refuses a server's zone or weight. Either may be unset.
func CheckStanding(zone string, weight float64) error {
	if inRange := minWeight <= weight && weight <= maxWeight; weight != 0 && !inRange {
		return region.Errorf(region.ErrInvalid, "the weight is %v; it must be from %v to %v", weight, minWeight, maxWeight)
	}
	if zone == "" {
		return nil
	}
	return region.CheckName("zone", zone)
}
