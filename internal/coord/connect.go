package coord

import (
	"cmp"
	"context"
	"crypto/tls"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
)

// connect opens a socket to one of a host's addresses. A dialer that is given the name would always take the first
// that accepts, though a server that is frozen or has no quorum accepts too.
func (s *session) connect(ctx context.Context, network, host string) (net.Conn, error) {
	name, port, err := net.SplitHostPort(host)
	if err != nil {
		return nil, err
	}
	address, err := s.nextAddress(ctx, name)
	if err != nil {
		return nil, err
	}
	secure := s.options.TLS
	if s.options.FreshTLS != nil {
		secure = s.options.FreshTLS()
	}
	if secure == nil {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address, port))
	}
	secure = secure.Clone()
	secure.ServerName = cmp.Or(secure.ServerName, name)
	return (&tls.Dialer{Config: secure}).DialContext(ctx, network, net.JoinHostPort(address, port))
}

// nextAddress gives each address of a name once, and then resolves it anew.
func (s *session) nextAddress(ctx context.Context, name string) (string, error) {
	s.mu.Lock()
	addresses := s.untried
	s.mu.Unlock()
	if len(addresses) == 0 {
		lookup := s.options.LookupHost
		if lookup == nil {
			lookup = net.DefaultResolver.LookupHost
		}
		var err error
		if addresses, err = lookup(ctx, name); err != nil {
			return "", err
		}
		// Sessions spread over the ensemble. IPv6 comes last, since a route for it may lead nowhere.
		rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
		slices.SortStableFunc(addresses, func(a, b string) int { return min(strings.Count(a, ":"), 1) - min(strings.Count(b, ":"), 1) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.untried = addresses[1:]
	return addresses[0], nil
}
