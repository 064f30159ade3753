package coord

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/rootmeta/rootmeta/root"
)

// Embedded is ZooKeeper's twin for the nodes of one process. It has no goroutine and no timer.
type Embedded struct {
	mu       sync.Mutex
	sessions []*embeddedSession
	root     root.Pointer
	members  map[Member]*embeddedSession
	leader   *embeddedLeader // nil while nobody leads
}

type embeddedLeader struct {
	server string
	holder *embeddedSession
	lost   chan struct{}
}

// NewEmbedded returns a coordinator with no pointer, master or member.
func NewEmbedded() *Embedded {
	return &Embedded{members: map[Member]*embeddedSession{}}
}

// Session starts the session of one node.
func (e *Embedded) Session() Coordinator {
	s := &embeddedSession{hub: e, closed: make(chan struct{})}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sessions = append(e.sessions, s)
	e.publish()
	return s
}

func (e *Embedded) publish() {
	view := View{Root: e.root, Members: slices.SortedFunc(maps.Keys(e.members), compareMembers), Connected: true}
	if e.leader != nil {
		view.Master = e.leader.server
	}
	for _, s := range e.sessions {
		s.board.update(func(v *View) { *v = view })
	}
}

func (e *Embedded) vacate() {
	close(e.leader.lost)
	e.leader.holder.campaigning = false
	e.leader = nil
}

type embeddedSession struct {
	hub    *Embedded
	board  board
	closed chan struct{}

	// Guarded by hub.mu.
	campaigning bool
	hasLed      bool
}

// change edits the shared state, if the session is open, and shows the result to every session.
func (s *embeddedSession) change(edit func(*Embedded) error) error {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if !slices.Contains(s.hub.sessions, s) {
		return errClosed()
	}
	defer s.hub.publish()
	return edit(s.hub)
}

func (s *embeddedSession) View() (View, <-chan struct{}) { return s.board.read() }

func (s *embeddedSession) Register(_ context.Context, m Member) error {
	return s.change(func(e *Embedded) error {
		maps.DeleteFunc(e.members, func(old Member, _ *embeddedSession) bool { return compareMembers(old, m) == 0 })
		e.members[m] = s
		return nil
	})
}

func (s *embeddedSession) SetRoot(_ context.Context, p root.Pointer) error {
	return s.change(func(e *Embedded) error {
		if p.Epoch > e.root.Epoch {
			e.root = p
		}
		return nil
	})
}

func (s *embeddedSession) Campaign(ctx context.Context, server string) (<-chan struct{}, func(), error) {
	err := s.change(func(*Embedded) error {
		if s.campaigning {
			return errCampaigning()
		}
		s.campaigning = true
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	leader := &embeddedLeader{server: server, holder: s, lost: make(chan struct{})}
	for ctx.Err() == nil {
		var holder *embeddedLeader
		if err := s.change(func(*Embedded) error { holder = s.take(leader); return nil }); err != nil {
			return nil, nil, err
		}
		if holder == leader {
			return leader.lost, func() { s.resign(leader) }, nil
		}
		select {
		case <-holder.lost:
		case <-s.closed:
		case <-ctx.Done():
		}
	}
	s.resign(leader)
	return nil, nil, ctx.Err()
}

// take fills the lead if it is empty or an earlier incarnation of the server has it, and returns its holder.
func (s *embeddedSession) take(leader *embeddedLeader) *embeddedLeader {
	e := s.hub
	if e.leader != nil && e.leader.server == leader.server && !s.hasLed {
		e.vacate()
	}
	if e.leader == nil {
		e.leader, s.hasLed = leader, true
	}
	return e.leader
}

func (s *embeddedSession) Depose(server string) {
	_ = s.change(func(e *Embedded) error { // A closed session has no say.
		if s.campaigning && e.leader != nil && e.leader.server == server && e.leader.holder != s {
			e.vacate()
		}
		return nil
	})
}

func (s *embeddedSession) resign(leader *embeddedLeader) {
	_ = s.change(func(e *Embedded) error { // A closed session has nothing left to give up.
		select {
		case <-leader.lost:
		default:
			s.campaigning = false
			if e.leader == leader {
				e.vacate()
			}
		}
		return nil
	})
}

func (s *embeddedSession) Close() error {
	_ = s.change(func(e *Embedded) error { // Closing twice is harmless.
		e.sessions = slices.DeleteFunc(e.sessions, func(other *embeddedSession) bool { return other == s })
		maps.DeleteFunc(e.members, func(_ Member, holder *embeddedSession) bool { return holder == s })
		if e.leader != nil && e.leader.holder == s {
			e.vacate()
		}
		s.board.update(func(v *View) { v.Connected = false })
		close(s.closed)
		return nil
	})
	return nil
}
