package master

import (
	"context"
	"errors"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

var errServerDead = errors.New("the server is dead")

// A mailbox holds the commands that a server has not finished, in order of mark. Each has a
// caller waiting on it, which bounds their number.
type mailbox struct {
	mu      sync.Mutex
	letters []*letter
	posted  wait.Signal
}

type letter struct {
	command *wire.Command
	result  chan *wire.FinishRequest
}

// post draws the mark under the lock, so that a server never sees a lower one after a higher.
func (m *mailbox) post(command *wire.Command, mark func() *wire.Mark) *letter {
	l := &letter{command: command, result: make(chan *wire.FinishRequest, 1)}
	m.mu.Lock()
	command.Mark = mark()
	m.letters = append(m.letters, l)
	m.mu.Unlock()
	m.posted.Notify()
	return l
}

// take removes the letter with a mark, and returns it if it was there.
func (m *mailbox) take(mark *wire.Mark) *letter {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.letters, func(l *letter) bool { return rpc.CompareMarks(l.command.GetMark(), mark) == 0 })
	if i < 0 {
		return nil
	}
	l := m.letters[i]
	m.letters = slices.Delete(m.letters, i, i+1)
	return l
}

// after returns a page of the commands above a mark.
func (m *mailbox) after(admitted *wire.Mark) []*wire.Command {
	m.mu.Lock()
	defer m.mu.Unlock()
	var commands []*wire.Command
	bytes := 0
	for _, l := range m.letters {
		if bytes < rpc.PageBytes && rpc.CompareMarks(l.command.GetMark(), admitted) > 0 {
			commands = append(commands, l.command)
			bytes += proto.Size(l.command)
		}
	}
	return commands
}

func (m *mailbox) empty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.letters) == 0
}

// call has a server run a command. It returns errServerDead as soon as the server is declared
// dead, which is before its lease has run out.
func (r *reign) call(ctx context.Context, startCode uint64, command *wire.Command) (*wire.FinishRequest, error) {
	s := r.roster.get(startCode)
	if s == nil || s.dead() {
		return nil, errServerDead
	}
	l := s.mailbox.post(command, r.mark)
	defer s.mailbox.take(command.GetMark())
	select {
	case result := <-l.result:
		return result, nil
	case <-s.alive.Done():
		return nil, errServerDead
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
