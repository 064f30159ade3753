package rows

import (
	"encoding/binary"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// An image keeps the region header in its Extra, in the notation of row.go:
//
//	format:uvarint clock:uvarint last delete:uvarint term:uvarint sequence:uvarint seal:string floor:string
const headerFormat = 1

// A regionHeader is what a region knows besides its rows and its requests. Successors inherit it.
type regionHeader struct {
	clock      uint64 // the highest version given out; a delete uses one up
	lastDelete uint64 // the clock at the latest delete
	mark       mark   // the highest applied
	seal       string
	floor      string // requests with lower ids are forgotten
}

func (rh *regionHeader) encode() []byte {
	var data []byte
	for _, n := range []uint64{headerFormat, rh.clock, rh.lastDelete, rh.mark.term, rh.mark.sequence} {
		data = binary.AppendUvarint(data, n)
	}
	return appendString(appendString(data, rh.seal), rh.floor)
}

func decodeRegionHeader(image shard.Image) (regionHeader, error) {
	if len(image.Extra) == 0 {
		return regionHeader{}, nil
	}
	f := fields{rest: string(image.Extra)}
	format := f.number()
	if format > headerFormat {
		return regionHeader{}, region.Errorf(region.ErrInvalid, "image.%d of region %s has a newer format, %d, than this program's, %d: upgrade rootmeta",
			image.ID, image.Region.Name(), format, headerFormat)
	}
	rh := regionHeader{clock: f.number(), lastDelete: f.number(), mark: mark{f.number(), f.number()}, seal: f.text(), floor: f.text()}
	if format != headerFormat || f.bad || f.rest != "" {
		return regionHeader{}, unreadableImage(image)
	}
	return rh, nil
}

func unreadableImage(image shard.Image) error {
	return region.Errorf(region.ErrDamaged, "image.%d of region %s is not of a format that this version reads", image.ID, image.Region.Name())
}

// absorb takes the maximum of everything, so a merged region refuses whatever either parent would have.
func (rh *regionHeader) absorb(other regionHeader) {
	rh.clock, rh.lastDelete = max(rh.clock, other.clock), max(rh.lastDelete, other.lastDelete)
	rh.seal, rh.floor = max(rh.seal, other.seal), max(rh.floor, other.floor)
	if rh.mark.below(other.mark) {
		rh.mark = other.mark
	}
}

// admit returns the reason, if there is one, why an entry may change nothing.
func (rh *regionHeader) admit(r region.Region, op shard.Op, h header) error {
	switch {
	case h.mark != mark{} && h.mark.below(rh.mark):
		return region.Errorf(region.ErrConflict, "region %s has seen command %d of term %d, so it refuses command %d of term %d",
			r.Name(), rh.mark.sequence, rh.mark.term, h.mark.sequence, h.mark.term)
	case op == opSeal:
		return nil
	case rh.seal == "" && h.seal != "":
		// It is late, and would overwrite what has been written since.
		return region.Errorf(region.ErrConflict, "region %s is not sealed, and the write was meant for it while it was", r.Name())
	}
	return rh.Unlock(r, h.seal)
}

// Unlock refuses a request that lacks the region's seal.
func (rh *regionHeader) Unlock(r region.Region, seal string) error {
	if rh.seal != "" && seal != rh.seal {
		return region.Errorf(region.ErrUnavailable, "table %s is sealed while it is restored or migrated", r.Table)
	}
	return nil
}

// Sealed reports whether the region answers only those who have its seal.
func (rh *regionHeader) Sealed() bool { return rh.seal != "" }
