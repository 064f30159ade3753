package admit

import (
	"sync"

	"github.com/rootmeta/rootmeta/region"
)

// fair keeps one name from taking all of some room. Each may have in flight a part of it: one for each name
// that has any, and one more, which is left for the next to come. A name's first call always has room.
type fair struct {
	// room is divided, but no share is smaller than least.
	room, least int

	mu   sync.Mutex
	busy map[string]int
}

func newFair(room, least int) *fair { return &fair{room: room, least: least, busy: map[string]int{}} }

// change adds to what a name has, even if that is then too much.
func (f *fair) change(name string, by int) (share int, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	had := f.busy[name]
	if f.busy[name] = had + by; had+by == 0 {
		delete(f.busy, name)
	}
	share = max(f.least, f.room/(len(f.busy)+1))
	return share, had == 0 || had+by <= share
}

// Shares divides a server's room for requests among its users.
type Shares struct{ users *fair }

// NewShares divides a port's room.
func NewShares(limits Limits) *Shares { return &Shares{newFair(limits.withDefaults().Requests, 1)} }

// Within runs a user's call of a method, whose messages are of any type because gRPC's are.
func (s *Shares) Within(user, method string, call func() (any, error)) (any, error) {
	if costs[method].class != classRequests {
		return call()
	}
	share, ok := s.users.change(user, 1)
	defer s.users.change(user, -1)
	if !ok {
		return nil, region.Errorf(region.ErrUnavailable, "the server is overloaded: user %s has a fair share of %d requests in flight (--max-requests)", user, share)
	}
	return call()
}
