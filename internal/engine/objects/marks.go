package objects

// A receiver keeps a delivery mark for each sender. Marks must be forgotten, or an object that a million others have
// written to would keep a million rows. So about a second after a sender has nothing pending for a receiver, the
// sender's server has the mark deleted. It keeps that list only in memory. If it crashes, the marks of its last second
// stay until the same sender and receiver next talk.

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/base/stack"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// A mark is forgotten once its pair has been silent for a whole round.
	forgetEvery = 500 * time.Millisecond
	// With this many waiting, a delivery forgets its own, and so waits for the receiver.
	maxSpentMarks = 1 << 16
	maxForgetting = 256
	// A receiver that cannot be reached is tried for some minutes.
	maxForgetAttempts = 200
)

// A spentMark stands for messages that are durably gone from their sender.
type spentMark struct {
	sender   *wire.Sender
	receiver string
	upTo     uint64
	takenAt  uint64 // the receiver's epoch
	attempts int
}

type pair struct{ uid, sender, table, receiver string }

func (m spentMark) pair() pair {
	return pair{m.sender.GetUid(), string(m.sender.GetKey()), m.sender.GetCalls(), m.receiver}
}

// spentMarks are those of this round and of the last. They have a goroutine while the maps are not nil.
type spentMarks struct {
	mu           sync.Mutex
	newer, older map[pair]spentMark
}

// add reports whether there was room, and whether the goroutine has to be started.
func (ms *spentMarks) add(m spentMark) (added, first bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if first = ms.newer == nil; first {
		ms.newer = map[pair]spentMark{}
	}
	id := m.pair()
	if len(ms.newer) >= maxSpentMarks {
		return false, first
	}
	if max(ms.newer[id].upTo, ms.older[id].upTo) > m.upTo { // It is being tried again, and a later one stands for it.
		return true, first
	}
	delete(ms.older, id)
	ms.newer[id] = m
	return true, first
}

// rotate ends a round, and returns the marks that are due. If none is left at all, the goroutine must end.
func (ms *spentMarks) rotate() (due []spentMark, last bool) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	due = slices.Collect(maps.Values(ms.older))
	if ms.older, ms.newer = ms.newer, (map[pair]spentMark{}); len(due)+len(ms.older) == 0 {
		ms.older, ms.newer = nil, nil
	}
	return due, ms.newer == nil
}

func (s *Server) spend(ctx context.Context, m spentMark) {
	added, first := s.spent.add(m)
	if first {
		s.start(s.keepForgetting)
	}
	if !added {
		_, _, _ = s.forgetMark(ctx, m) // At worst it stays.
	}
}

func (s *Server) keepForgetting() {
	for pause := forgetEvery; wait.Sleep(s.ctx, pause) == nil; {
		began := time.Now()
		due, last := s.spent.rotate()
		if last {
			return
		}
		s.forgetMarks(s.ctx, due)
		pause = forgetEvery - time.Since(began)
	}
}

// Flush has the marks forgotten that are waiting for that. It is for a server that is about to stop.
func (s *Server) Flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	s.spent.mu.Lock()
	due := slices.AppendSeq(slices.Collect(maps.Values(s.spent.older)), maps.Values(s.spent.newer))
	s.spent.mu.Unlock()
	s.forgetMarks(ctx, due)
}

// forgetMarks goes in order of receiver, so that those of a region share its commits. It then takes the servers' latest
// tickets, since a pair's next message would be refused with an earlier one.
func (s *Server) forgetMarks(ctx context.Context, due []spentMark) {
	slices.SortFunc(due, func(a, b spentMark) int {
		return cmp.Or(cmp.Compare(a.sender.GetCalls(), b.sender.GetCalls()), cmp.Compare(a.receiver, b.receiver))
	})
	var mu sync.Mutex
	latest := map[string]*wire.Ticket{}
	var forgetting errgroup.Group
	forgetting.SetLimit(maxForgetting)
	for _, m := range due {
		forgetting.Go(func() error {
			stack.Grow()
			t, server, err := s.forgetMark(ctx, m)
			if m.attempts++; err != nil && !errors.Is(err, region.ErrNoTable) && m.attempts < maxForgetAttempts && ctx.Err() == nil {
				if _, first := s.spent.add(m); first {
					s.start(s.keepForgetting)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			if t.GetCount() > latest[server].GetCount() {
				latest[server] = t
			}
			return nil
		})
	}
	_ = forgetting.Wait() // None fails.
	for server, t := range latest {
		_ = s.wallet.Add(ctx, server, t) // The next delivery that is refused brings another.
	}
}

func (s *Server) forgetMark(ctx context.Context, m spentMark) (_ *wire.Ticket, server string, _ error) {
	response, server, err := s.send(ctx, m.receiver, &wire.DeliverRequest{Sender: m.sender, Forget: m.upTo, TakenAt: m.takenAt}, nil)
	return response.GetTicket(), server, err
}
