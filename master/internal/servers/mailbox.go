package servers

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A mailbox holds the commands that a server has not finished, in order of mark. Each has a
// caller waiting on it, which bounds their number.
type mailbox struct {
	mu      sync.Mutex
	pending []*pendingCommand
	posted  wait.Signal
}

type pendingCommand struct {
	command *wire.Command
	result  chan *wire.FinishRequest
}

// post draws the mark under the lock, so that a server never sees a lower one after a higher.
func (m *mailbox) post(command *wire.Command, mark func() *wire.Mark) *pendingCommand {
	p := &pendingCommand{command: command, result: make(chan *wire.FinishRequest, 1)}
	m.mu.Lock()
	command.Mark = mark()
	m.pending = append(m.pending, p)
	m.mu.Unlock()
	m.posted.Notify()
	return p
}

// take removes the command with a mark, and returns it if it was there.
func (m *mailbox) take(mark *wire.Mark) *pendingCommand {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.pending, func(p *pendingCommand) bool { return rpc.CompareMarks(p.command.GetMark(), mark) == 0 })
	if i < 0 {
		return nil
	}
	p := m.pending[i]
	m.pending = slices.Delete(m.pending, i, i+1)
	return p
}

// after returns a page of the commands above a mark.
func (m *mailbox) after(admitted *wire.Mark) []*wire.Command {
	m.mu.Lock()
	defer m.mu.Unlock()
	var commands []*wire.Command
	bytes := 0
	for _, p := range m.pending {
		if bytes < rpc.PageBytes && rpc.CompareMarks(p.command.GetMark(), admitted) > 0 {
			commands = append(commands, p.command)
			bytes += proto.Size(p.command)
		}
	}
	return commands
}

func (m *mailbox) empty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.pending) == 0
}
