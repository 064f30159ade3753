package clustertest

import (
	"context"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/coord"
)

// A session is a coordinator whose registration can expire and come back, as one in ZooKeeper does
// when its process is paused. So the registration lives in a second session of its own.
type session struct {
	coord.Coordinator
	hub *coord.Embedded

	mu       sync.Mutex // The embedded coordinator never waits.
	member   coord.Member
	presence coord.Coordinator // nil unless registered
	expiry   *time.Timer       // nil unless paused
}

func newSession(hub *coord.Embedded) *session {
	return &session{Coordinator: hub.Session(), hub: hub}
}

func (s *session) Register(ctx context.Context, member coord.Member) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.member = member; s.presence == nil {
		s.presence = s.hub.Session()
	}
	return s.presence.Register(ctx, member)
}

func (s *session) expireAfter(timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var expiry *time.Timer
	expiry = time.AfterFunc(timeout, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.expiry == expiry {
			s.withdraw()
		}
	})
	s.expiry = expiry
}

func (s *session) revive() error {
	s.mu.Lock()
	s.stopExpiry()
	member := s.member
	s.mu.Unlock()
	return s.Register(context.Background(), member)
}

func (s *session) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopExpiry()
	s.withdraw()
	_ = s.Close() // An embedded session cannot fail to close.
}

func (s *session) stopExpiry() {
	if s.expiry != nil {
		s.expiry.Stop()
		s.expiry = nil
	}
}

func (s *session) withdraw() {
	if s.presence != nil {
		_ = s.presence.Close() // As in end.
		s.presence = nil
	}
}
