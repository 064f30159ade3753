package rows

import (
	"encoding/binary"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/region"
)

// A state is one region's rows, as its shard's journal makes them. It is a [host.State].
type state struct {
	engine *engine
	region region.Region
	// current is what readers see. It is nil once the state is closed.
	current atomic.Pointer[View]

	mu     sync.Mutex
	layout *layout
	recent *memtable
	regionHeader
	changes changeLog
	// While a checkpoint runs, writes go to newer too, which replaces recent if it commits.
	running    *snapshot
	newer      *memtable
	compaction compaction        // asked of the next
	use        func(bytes int64) // nil unless the region is served here
	scratch    []byte
	// Within a batch, entries are published together: each view makes the next write copy a path of the memtable.
	inBatch, unpublished bool
}

// applied is what came of an entry.
type applied struct {
	refused error     // why nothing was done
	results []outcome // otherwise, one for each mutation
}

// view returns the latest view, which the caller must release, or nil if the state is closed.
func (s *state) view() *View {
	for { // A layout loses its last reference only after a view without it was published.
		if v := s.current.Load(); v == nil || v.layout.retain() {
			return v
		}
	}
}

func (s *state) restsOn(l *layout) bool {
	v := s.current.Load()
	return v != nil && v.layout == l
}

// publish shows readers everything so far. The caller holds mu.
func (s *state) publish() {
	s.unpublished = false
	size := s.layout.size.Plus(s.recent.size)
	s.current.Store(&View{layout: s.layout, recent: s.recent.rows.Copy(), regionHeader: s.regionHeader, size: size, changes: s.changes})
	if s.use != nil {
		s.use(s.recent.bytes)
		s.engine.announce(s.region.Table)
	}
}

// entered follows an entry. The caller holds mu.
func (s *state) entered() {
	if s.unpublished = true; !s.inBatch {
		s.publish()
	}
}

func (s *state) BeginBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inBatch = true
}

func (s *state) EndBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inBatch = false; s.unpublished {
		s.publish()
	}
}

// replace publishes a new layout and the writes since it. The caller holds mu.
func (s *state) replace(l *layout, recent *memtable) {
	old := s.layout
	s.layout, s.recent, s.running, s.newer = l, recent, nil, nil
	s.publish()
	old.release()
}

func (s *state) Own(use func(bytes int64)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.use = use
	s.publish()
}

func (s *state) Blank() bool { return s.current.Load().clock == 0 }

func (s *state) Close() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current.Store(nil)
	s.running, s.newer, s.unpublished = nil, nil, false
	if len(s.layout.layers)+len(s.layout.requests) == 0 {
		return nil
	}
	return s.layout.release
}

// Apply carries out one entry of the journal.
func (s *state) Apply(op shard.Op, data []byte) (result applied, err error) {
	if op == opNudge {
		return applied{}, nil
	}
	if op == opRaise {
		return applied{}, s.raise(fields{rest: string(data)})
	}
	if op == opCall {
		return applied{}, s.call(fields{rest: string(data)})
	}
	if op > opCall {
		return applied{}, region.Errorf(region.ErrInvalid, "an entry of type %d has a newer format than this program reads: upgrade rootmeta", op)
	}
	entry := fields{rest: string(data)}
	h := entry.header()
	if entry.bad || op != opWrite && op != opSeal {
		return applied{}, s.unreadable(op)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if result.refused = s.admit(s.region, op, h); result.refused != nil {
		return result, nil
	}
	if s.mark.below(h.mark) {
		s.mark = h.mark
	}
	if h.floor > s.floor {
		s.floor = strings.Clone(h.floor)
	}
	if op == opSeal {
		s.seal = h.seal
	} else if result, err = s.write(strings.Clone(h.requestID), entry); err != nil {
		return applied{}, err
	}
	s.entered()
	return result, nil
}

func (s *state) raise(entry fields) error {
	version := entry.number()
	if entry.bad {
		return s.unreadable(opRaise)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock = max(s.clock, version)
	s.changes = changeLog{since: s.clock}
	s.publish()
	return nil
}

func (s *state) unreadable(op shard.Op) error {
	return region.Errorf(region.ErrDamaged, "the journal of region %s has an entry of type %d that cannot be read", s.region.Name(), op)
}

// write carries out each mutation that the request has not carried out before.
func (s *state) write(requestID string, entry fields) (applied, error) {
	request, err := s.recall(requestID)
	if err != nil {
		return applied{}, err
	}
	if len(request.known) > MaxBatchRows*4 {
		return applied{refused: region.Errorf(region.ErrInvalid, "the request id was already used for %d rows; the limit is %d", len(request.known), MaxBatchRows*4)}, nil
	}
	var results []outcome
	for entry.rest != "" {
		m := entry.mutation()
		if entry.bad {
			return applied{}, s.unreadable(opWrite)
		}
		result, settled := request.outcome(m.key)
		if !settled {
			if result, err = s.mutate(m); err != nil {
				return applied{}, err
			}
			request.note(m.key, receipt{outcome: result})
		}
		results = append(results, result)
	}
	s.remember(request)
	return applied{results: results}, nil
}

func (s *state) remember(r request) {
	if receipts := string(r.fresh); receipts != "" {
		s.recent.remember(r.id, receipts)
		if s.newer != nil {
			s.newer.remember(r.id, receipts)
		}
	}
}

func (s *state) mutate(m mutation) (outcome, error) {
	stored, err := stack{s.layout.layers, s.recent.rows}.get(m.key)
	if err != nil {
		return 0, err
	}
	old := decodeRow(m.key, stored)
	switch {
	case m.flags&flagIfVersion != 0 && m.ifVersion != old.Version,
		m.flags&flagSetVersion != 0 && m.setVersion < old.Version:
		return newOutcome(conflicted, old.Version), nil
	case m.flags&flagDelete != 0 && stored == "":
		return newOutcome(absent, 0), nil
	case m.flags&flagDelete != 0:
		s.clock++
		s.lastDelete = s.clock
		s.set(strings.Clone(m.key), "", stored)
		return newOutcome(done, 0), nil
	case m.flags&flagReplace != 0:
		old.columns = ""
	}
	version := s.clock + 1
	if m.flags&flagSetVersion != 0 {
		version = m.setVersion
	}
	both, count, bytes := mergeColumns(binary.AppendUvarint(append(s.scratch[:0], m.key...), version), old.columns, m.columns)
	const maxScratchBytes = 4 << 10
	if cap(both) <= maxScratchBytes {
		s.scratch = both
	}
	if bytes += len(m.key); bytes > region.MaxRowBytes {
		return newOutcome(tooLarge, uint64(bytes)), nil
	} else if count > MaxColumns {
		return newOutcome(tooWide, uint64(count)), nil
	}
	s.clock = max(s.clock, version)
	row := string(both) // One allocation holds the key and the value.
	s.set(row[:len(m.key)], row[len(m.key):], stored)
	return newOutcome(done, version), nil
}

// set replaces a row. Either value is "" for no row.
func (s *state) set(key, stored, old string) {
	oldBytes := storedBytes(key, old)
	s.recent.set(key, stored, oldBytes)
	if s.newer != nil {
		s.newer.set(key, stored, oldBytes)
	}
	if s.use != nil && region.IsIndex(s.region.Table) {
		s.changes.add(change{key, stored, s.clock})
	} else { // Nobody watches a follower or a recovery, and the rows' versions will tell what they missed.
		s.changes = changeLog{since: s.clock}
	}
}
