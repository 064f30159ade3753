package rowstore

import (
	"encoding/binary"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// An image keeps the ledger in its Extra, in the notation of row.go:
//
//	format:uvarint clock:uvarint last delete:uvarint term:uvarint sequence:uvarint seal:string floor:string
const ledgerFormat = 1

// A ledger is what a region knows besides its rows and its requests. Successors inherit it.
type ledger struct {
	clock      uint64 // the highest version given out; a delete uses one up
	lastDelete uint64 // the clock at the latest delete
	mark       mark   // the highest applied
	seal       string
	floor      string // requests with lower ids are forgotten
}

func (l *ledger) encode() []byte {
	var data []byte
	for _, n := range []uint64{ledgerFormat, l.clock, l.lastDelete, l.mark.term, l.mark.sequence} {
		data = binary.AppendUvarint(data, n)
	}
	return appendString(appendString(data, l.seal), l.floor)
}

func decodeLedger(image shard.Image) (ledger, error) {
	if len(image.Extra) == 0 {
		return ledger{}, nil
	}
	f := fields{rest: string(image.Extra)}
	format := f.number()
	if format > ledgerFormat {
		return ledger{}, region.Errorf(region.ErrInvalid, "image.%d of region %s has a newer format, %d, than this program's, %d: upgrade rootmeta",
			image.ID, image.Region.Name(), format, ledgerFormat)
	}
	l := ledger{clock: f.number(), lastDelete: f.number(), mark: mark{f.number(), f.number()}, seal: f.text(), floor: f.text()}
	if format != ledgerFormat || f.bad || f.rest != "" {
		return ledger{}, unreadableImage(image)
	}
	return l, nil
}

func unreadableImage(image shard.Image) error {
	return region.Errorf(region.ErrDamaged, "image.%d of region %s is not of a format that this version reads", image.ID, image.Region.Name())
}

// absorb takes the maximum of everything, so a merged region refuses whatever either parent would have.
func (l *ledger) absorb(other ledger) {
	l.clock, l.lastDelete = max(l.clock, other.clock), max(l.lastDelete, other.lastDelete)
	l.seal, l.floor = max(l.seal, other.seal), max(l.floor, other.floor)
	if l.mark.below(other.mark) {
		l.mark = other.mark
	}
}

// admit returns the reason, if there is one, why an entry may change nothing.
func (l *ledger) admit(r region.Region, op shard.Op, h header) error {
	switch {
	case h.mark != mark{} && h.mark.below(l.mark):
		return region.Errorf(region.ErrConflict, "region %s has seen command %d of term %d, so it refuses command %d of term %d",
			r.Name(), l.mark.sequence, l.mark.term, h.mark.sequence, h.mark.term)
	case op == opSeal:
		return nil
	case l.seal == "" && h.seal != "":
		// It is late, and would overwrite what has been written since.
		return region.Errorf(region.ErrConflict, "region %s is not sealed, and the write was meant for it while it was", r.Name())
	}
	return l.unlock(r, h.seal)
}

// unlock refuses a request that lacks the region's seal.
func (l *ledger) unlock(r region.Region, seal string) error {
	if l.seal != "" && seal != l.seal {
		return region.Errorf(region.ErrUnavailable, "table %s is sealed while it is restored or migrated", r.Table)
	}
	return nil
}
