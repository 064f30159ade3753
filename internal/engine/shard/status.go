package shard

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const (
	// followerTimeout is how long a follower counts as live after it was last heard from.
	followerTimeout = 15 * time.Second
	maxFollowers    = 64
)

// Status is how far a shard has come.
type Status struct {
	JournalID, ImageID uint64
	// Followers holds the live ones, sorted by server. Only an owner knows of any.
	Followers []FollowerStatus
}

// FollowerStatus is how far a follower has come.
type FollowerStatus struct {
	Server             string
	JournalID, ImageID uint64
}

type followerReport struct {
	FollowerStatus
	when time.Time
}

// Status does no I/O.
func (s *Shard[R]) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetFollowers()
	status := Status{JournalID: s.journalID, ImageID: s.imageID}
	for _, f := range s.followers {
		status.Followers = append(status.Followers, f.FollowerStatus)
	}
	slices.SortFunc(status.Followers, func(a, b FollowerStatus) int { return cmp.Compare(a.Server, b.Server) })
	return status
}

// Followed notes a follower's progress. The journal after its image is kept for as long as it
// reports every few seconds and lags by no more than a few checkpoints.
func (s *Shard[R]) Followed(f FollowerStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetFollowers()
	if s.followers == nil {
		s.followers = map[string]followerReport{}
	}
	if _, known := s.followers[f.Server]; known || len(s.followers) < maxFollowers {
		s.followers[f.Server] = followerReport{f, time.Now()}
	}
}

func (s *Shard[R]) forgetFollowers() {
	maps.DeleteFunc(s.followers, func(_ string, f followerReport) bool { return time.Since(f.when) > followerTimeout })
}
