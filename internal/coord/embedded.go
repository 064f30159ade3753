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
	seat     *embeddedSeat // nil while nobody leads
}

type embeddedSeat struct {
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
	if e.seat != nil {
		view.Master = e.seat.server
	}
	for _, s := range e.sessions {
		s.board.update(func(v *View) { *v = view })
	}
}

func (e *Embedded) vacate() {
	close(e.seat.lost)
	e.seat.holder.campaigning = false
	e.seat = nil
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
	seat := &embeddedSeat{server: server, holder: s, lost: make(chan struct{})}
	for ctx.Err() == nil {
		var holder *embeddedSeat
		if err := s.change(func(*Embedded) error { holder = s.take(seat); return nil }); err != nil {
			return nil, nil, err
		}
		if holder == seat {
			return seat.lost, func() { s.resign(seat) }, nil
		}
		select {
		case <-holder.lost:
		case <-s.closed:
		case <-ctx.Done():
		}
	}
	s.resign(seat)
	return nil, nil, ctx.Err()
}

// take fills the seat if it is empty or an earlier incarnation of the server has it, and returns its holder.
func (s *embeddedSession) take(seat *embeddedSeat) *embeddedSeat {
	e := s.hub
	if e.seat != nil && e.seat.server == seat.server && !s.hasLed {
		e.vacate()
	}
	if e.seat == nil {
		e.seat, s.hasLed = seat, true
	}
	return e.seat
}

func (s *embeddedSession) Depose(server string) {
	_ = s.change(func(e *Embedded) error { // A closed session has no say.
		if s.campaigning && e.seat != nil && e.seat.server == server && e.seat.holder != s {
			e.vacate()
		}
		return nil
	})
}

func (s *embeddedSession) resign(seat *embeddedSeat) {
	_ = s.change(func(e *Embedded) error { // A closed session has nothing left to give up.
		select {
		case <-seat.lost:
		default:
			s.campaigning = false
			if e.seat == seat {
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
		if e.seat != nil && e.seat.holder == s {
			e.vacate()
		}
		s.board.update(func(v *View) { v.Connected = false })
		close(s.closed)
		return nil
	})
	return nil
}
