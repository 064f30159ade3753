package change

import (
	"errors"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// Encode returns the change as it is journalled: as nothing, if it is done.
func (c Change) Encode() *wire.ChangeRecord {
	if c.Next() == nil {
		return nil
	}
	return &wire.ChangeRecord{
		Kind: string(c.Kind), Phase: string(c.Phase), Reasons: c.Reasons,
		From: rpc.Pack(c.From), To: rpc.Pack(c.To), Predecessors: rpc.Pack(c.Predecessors), Failed: rpc.Pack(c.Failed),
	}
}

// Decode undoes [Change.Encode].
func Decode(m *wire.ChangeRecord) (Change, error) {
	c := Change{Kind: Kind(m.GetKind()), Phase: Phase(m.GetPhase()), Reasons: m.GetReasons()}
	var errs [4]error
	c.From, errs[0] = rpc.Unpack(m.GetFrom())
	c.To, errs[1] = rpc.Unpack(m.GetTo())
	c.Predecessors, errs[2] = rpc.Unpack(m.GetPredecessors())
	c.Failed, errs[3] = rpc.Unpack(m.GetFailed())
	return c, errors.Join(errs[:]...)
}
