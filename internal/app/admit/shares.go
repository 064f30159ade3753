package admit

import (
	"sync"

	"github.com/rootmeta/rootmeta/region"
)

// Shares keeps one user from taking all of a server's room for requests. Each may have in flight a part
// of it: one for each user who has any, and one more, which is left for the next to come.
type Shares struct {
	room int

	mu   sync.Mutex
	busy map[string]int
}

// NewShares divides a port's room.
func NewShares(limits Limits) *Shares {
	return &Shares{room: limits.withDefaults().Requests, busy: map[string]int{}}
}

// Within runs a user's call of a method, whose messages are of any type because gRPC's are.
func (s *Shares) Within(user, method string, call func() (any, error)) (any, error) {
	if costs[method].class != classRequests {
		return call()
	}
	share, ok := s.change(user, 1)
	defer s.change(user, -1)
	if !ok {
		return nil, region.Errorf(region.ErrUnavailable, "the server is overloaded: user %s has a fair share of %d requests in flight (--max-requests)", user, share)
	}
	return call()
}

func (s *Shares) change(user string, by int) (share int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy[user] += by; s.busy[user] == 0 {
		delete(s.busy, user)
	}
	share = max(1, s.room/(len(s.busy)+1))
	return share, s.busy[user] <= share
}
