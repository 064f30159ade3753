package admit

// A call of an object may wait for many seconds, for its turn or in its method. If it kept its part of the room
// that all requests share, the callers of one slow object could shut out everybody else. So calls also have shares
// by table, and a large one soon counts only there.

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// smallArgumentBytes and fewer are bounded well enough by the number of calls.
const smallArgumentBytes = 8 << 10

// Arguments divides the bytes of calls in flight among tables, and bounds those of one object.
type Arguments struct{ tables, objects *fair }

// NewArguments lets a table have at most half of so many bytes, and an object a quarter.
func NewArguments(bytes int) *Arguments {
	return &Arguments{tables: newFair(bytes, bytes/8), objects: newFair(0, bytes/4)}
}

// An objectCall is a call of an object, a delivery of messages to one, or a query of several. The last runs one
// method at a time, and so counts as one call.
type objectCall interface {
	proto.Message
	GetTarget() *wire.Target
}

func callOf(request any) (objectCall, bool) {
	switch call := request.(type) {
	case *wire.CallRequest:
		return call, true
	case *wire.QueryRequest:
		return call, true
	case *wire.DeliverRequest:
		return call, true
	default:
		return nil, false
	}
}

func argumentBytes(call objectCall) int {
	if one, ok := call.(*wire.CallRequest); ok {
		return len(one.GetArgument())
	}
	return proto.Size(call)
}

// Take must be followed by give, if it succeeds.
func (a *Arguments) Take(call objectCall) (give func(), err error) {
	bytes, table := argumentBytes(call), call.GetTarget().GetTable()
	if bytes <= smallArgumentBytes {
		return func() {}, nil
	}
	object := table + " " + string(call.GetTarget().GetKey())
	give = func() {
		a.tables.change(table, -bytes)
		a.objects.change(object, -bytes)
	}
	whose := "table"
	share, ok := a.tables.change(table, bytes)
	if limit, fits := a.objects.change(object, bytes); !fits {
		whose, share, ok = "object", limit, false
	}
	if !ok {
		give()
		return nil, region.Errorf(region.ErrUnavailable, "the %s is overloaded: it has its share of %d KiB of arguments in flight", whose, share>>10)
	}
	return give, nil
}

// holdCall is holdRequest for a call. One that is refused first waits without its argument, since its caller will send that again at once.
func (t *ticket) holdCall(ctx context.Context, arguments *Arguments, call objectCall) (give func(), err error) {
	if give, err = arguments.Take(call); err != nil {
		proto.Reset(call)
		t.release()
		_ = wait.Sleep(ctx, patience/2) // The refusal holds either way.
		return func() {}, err
	}
	if bytes := argumentBytes(call); bytes > smallArgumentBytes {
		t.hold(int64(bytes), guessFor)
	} else {
		t.holdRequest(call)
	}
	return give, nil
}

// withinTable runs a call in its table's share of its class.
func withinTable(tables *fair, call objectCall, run func() (any, error)) (any, error) {
	table := call.GetTarget().GetTable()
	share, ok := tables.change(table, 1)
	defer tables.change(table, -1)
	if !ok {
		return nil, region.Errorf(region.ErrUnavailable, "the table is overloaded: it has its share of %d calls in flight (--max-requests)", share)
	}
	return run()
}
