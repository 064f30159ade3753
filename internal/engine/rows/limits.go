package rows

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// Limits on a write, besides those of package region on a key and a row.
const (
	maxBatchRows  = 100_000
	maxBatchBytes = 16 << 20

	maxSealBytes = 1 << 10
	// An id from further ahead would outstay honest ones in the request memory.
	maxClockLead = 10 * time.Minute
)

// WriteEntry returns the entry of a request, unless no region would accept that.
func WriteEntry(request *wire.WriteRequest) (Entry, error) {
	table, marked := request.GetTarget().GetTable(), markOf(request.GetMark()) != mark{}
	if err := checkMarked(table, marked); err != nil {
		return Entry{}, err
	}
	if id := request.GetRequestId(); len(id) > 0 || !marked {
		if err := CheckRequestID(id); err != nil {
			return Entry{}, err
		}
	}
	if err := checkSeal(request.GetSeal()); err != nil {
		return Entry{}, err
	}
	batch, err := checkMutations(table, request.GetMutations(), request.GetSeal() != "")
	h := header{mark: markOf(request.GetMark()), seal: request.GetSeal(), requestID: string(request.GetRequestId())}
	return Entry{Op: opWrite, header: h, batch: batch}, err
}

// EditEntry returns the entry of a master's batch.
func EditEntry(table string, m *wire.Mark, batch *Batch) (Entry, error) {
	return Entry{Op: opWrite, header: header{mark: markOf(m)}, batch: batch}, checkMarked(table, markOf(m) != mark{})
}

// SealEntry returns the entry that seals a region, or with an empty seal unseals it.
func SealEntry(request *wire.SealRequest) (Entry, error) {
	h := header{mark: markOf(request.GetMark()), seal: request.GetSeal()}
	if h.mark == (mark{}) {
		return Entry{}, region.Errorf(region.ErrInvalid, "only the master seals a region, and this request has no mark")
	}
	return Entry{Op: opSeal, header: h, batch: &Batch{}}, checkSeal(h.seal)
}

func checkMutations(table string, mutations []*wire.Mutation, sealed bool) (*Batch, error) {
	batch := &Batch{}
	var columns []Column
	for i, asked := range mutations {
		m, err := checkMutation(table, asked, sealed)
		if err != nil {
			return nil, err
		}
		if i > 0 && m.key <= batch.highest {
			return nil, region.Errorf(region.ErrInvalid, "the keys of a batch must rise, and key %d does not", i+1)
		}
		if columns, err = checkColumns(table, asked, columns[:0]); err != nil {
			return nil, err
		}
		batch.add(m, columns)
	}
	return batch, nil
}

func checkMarked(table string, marked bool) error {
	if region.IsSystem(table) && !marked {
		return region.Errorf(region.ErrInvalid, "%s is a system table, and system tables are read-only", table)
	}
	return nil
}

func checkSeal(seal string) error {
	if len(seal) > maxSealBytes {
		return region.Errorf(region.ErrInvalid, "a seal is %d bytes long; the limit is %d", len(seal), maxSealBytes)
	}
	return nil
}

// CheckRequestID refuses an id that is malformed, or from too far ahead.
func CheckRequestID(id []byte) error {
	if len(id) != requestIDBytes {
		return region.Errorf(region.ErrInvalid, "a request id is %d bytes long, and must be %d", len(id), requestIDBytes)
	}
	if binary.BigEndian.Uint64(id) > uint64(time.Now().Add(maxClockLead).UnixMicro()) {
		return region.Errorf(region.ErrInvalid, "the request id is more than %v ahead of the server's clock; check both clocks", maxClockLead)
	}
	return nil
}

func checkMutation(table string, asked *wire.Mutation, sealed bool) (mutation, error) {
	m := mutation{key: string(asked.GetKey()), ifVersion: asked.GetIfVersion(), setVersion: asked.GetSetVersion()}
	switch asked.GetOp() {
	case wire.Mutation_OP_PUT:
	case wire.Mutation_OP_DELETE:
		m.flags = flagDelete
	case wire.Mutation_OP_REPLACE:
		m.flags = flagReplace
	default:
		return m, region.Errorf(region.ErrInvalid, "unknown operation %d", asked.GetOp())
	}
	if asked != nil && asked.IfVersion != nil {
		m.flags |= flagIfVersion
	}
	if m.setVersion != 0 {
		m.flags |= flagSetVersion
		if !sealed || region.IsIndex(table) {
			return m, region.Errorf(region.ErrInvalid, "only a restore of a sealed table may set a row's version")
		}
		if most := maxVersion(time.Now()); m.setVersion > most {
			return m, region.Errorf(region.ErrInvalid, "version %d is too high; the limit is now %d, and rises with the server's clock", m.setVersion, most)
		}
	}
	return m, region.CheckKey(table, m.key)
}

// maxVersion is the highest that a restore may give a row: the time in microseconds, ten years on.
// A fixed limit would not do. A region counts on from the highest version that it was given, so after
// a restore at just that limit, every later savepoint of it would be past it. The ten years are for
// repairs, which start versions at or past the master's time, and for clocks that disagree.
func maxVersion(now time.Time) uint64 { return uint64(max(now.AddDate(10, 0, 0).UnixMicro(), 0)) }

// checkColumns appends a mutation's columns, in order of name.
func checkColumns(table string, asked *wire.Mutation, columns []Column) ([]Column, error) {
	refuse := func(format string, args ...any) ([]Column, error) {
		args = append([]any{region.FormatKey(table, string(asked.GetKey()))}, args...)
		return nil, region.Errorf(region.ErrInvalid, "row %.64s "+format, args...)
	}
	if n := len(asked.GetColumns()); n > region.MaxColumns {
		return refuse("has %d columns; the limit is %d", n, region.MaxColumns)
	}
	bytes := len(asked.GetKey())
	for _, c := range asked.GetColumns() {
		if n := len(c.GetName()); n == 0 {
			return refuse("has a column with no name")
		} else if n > region.MaxColumnNameBytes {
			return refuse("has a column whose name is %d bytes long; the limit is %d", n, region.MaxColumnNameBytes)
		}
		bytes += len(c.GetName()) + len(c.GetValue())
		columns = append(columns, Column{c.GetName(), string(c.GetValue())})
	}
	if bytes > region.MaxRowBytes {
		return refuse("is %d bytes; the limit is %d (1 MiB)", bytes, region.MaxRowBytes)
	}
	slices.SortFunc(columns, func(a, b Column) int { return strings.Compare(a.Name, b.Name) })
	for i := 1; i < len(columns); i++ {
		if columns[i].Name == columns[i-1].Name {
			return refuse("sets column %s twice", region.Escape(columns[i].Name))
		}
	}
	return columns, nil
}
