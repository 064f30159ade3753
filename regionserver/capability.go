package regionserver

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/capability"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// isNode reports whether this is a server of rootmeta's own row store.
func (s *Server) isNode() bool {
	_, builtin := s.handler.(capability.Builtin)
	return builtin || s.config.Group == ""
}

func (s *Server) useSettings(reply *wire.PollResponse) {
	s.caps.set(reply.GetMaxRates())
	if builtin, ok := s.handler.(capability.Builtin); ok {
		builtin.UseCommitIntervals(reply.GetCommitIntervalMillis())
	}
}

func (s *Server) released() []string {
	if builtin, ok := s.handler.(capability.Builtin); ok {
		return builtin.Released()
	}
	return nil
}

func (s *Server) charged(o *owned) float64 {
	if builtin, ok := s.handler.(capability.Builtin); ok {
		return builtin.Charged(o.route())
	}
	return 0
}

func (s *Server) storeFault() string {
	if s.vitals != nil {
		if err := s.vitals.Trouble(); err != nil {
			return err.Error()
		}
	}
	return ""
}

// probeStore answers the command of that name, which only a built-in server is sent.
func (s *Server) probeStore(ctx context.Context) error {
	if s.vitals == nil {
		return region.Errorf(region.ErrInvalid, "%s keeps its own state, and has no store", s.config.Endpoint)
	}
	return s.vitals.Probe(ctx)
}

// verify answers a Verify command, which only a built-in server is sent.
func (s *Server) verify(ctx context.Context, routes []region.Route, mode wire.Verify_Mode) []error {
	return s.runBatch(ctx, &batch{
		what:  "Verify",
		size:  len(routes),
		route: func(i int) region.Route { return routes[i] },
		call: func(ctx context.Context, i int) error {
			if builtin, ok := s.handler.(capability.Builtin); ok {
				return builtin.Verify(ctx, routes[i], mode)
			}
			return region.Errorf(region.ErrInvalid, "%s keeps its own state, and cannot verify it", s.config.Endpoint)
		},
	})
}
