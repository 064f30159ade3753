package rows

import (
	"encoding/binary"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
	"github.com/rootmeta/rootmeta/internal/method/gaps"
	"github.com/rootmeta/rootmeta/region"
)

// A State is one region's rows, as its shard's journal makes them. It is a [shard.State].
type State struct {
	engine *Engine
	region region.Region
	// current is what readers see. It is nil once the state is closed.
	current atomic.Pointer[View]

	mu     sync.Mutex
	layout *layout
	recent *memtable
	regionHeader
	changes changeLog
	gaps    gaps.Set // ranges that are known to have no row
	// While a checkpoint runs, writes go to newer too, which replaces recent if it commits.
	running    *snapshot
	newer      *memtable
	compaction compaction        // asked of the next
	use        func(bytes int64) // nil unless the region is served here
	scratch    []byte
	// Within a batch, entries are published together: each view makes the next write copy a path of the memtable.
	inBatch, unpublished bool
}

// A Result is what came of an entry.
type Result struct {
	Refused  error     // why nothing was done
	Outcomes []Outcome // otherwise, one for each mutation
}

// View returns the latest view, which the caller must release, or nil if the state is closed.
func (s *State) View() *View {
	for { // A layout loses its last reference only after a view without it was published.
		if v := s.current.Load(); v == nil || v.layout.retain() {
			return v
		}
	}
}

// RestsOn reports whether the latest view has the same chunks as an earlier one.
func (s *State) RestsOn(earlier *View) bool {
	v := s.current.Load()
	return v != nil && v.layout == earlier.layout
}

// ErrClosing returns the error of a request that has met the close of its region.
func ErrClosing(r region.Region) error {
	return region.Errorf(region.ErrUnavailable, "region %s is closing", r.Name())
}

// publish shows readers everything so far. The caller holds mu.
func (s *State) publish() {
	s.unpublished = false
	size := s.layout.size.Plus(s.recent.size)
	s.adoptGaps()
	s.current.Store(&View{
		layout: s.layout, recent: s.recent.rows.Copy(), regionHeader: s.regionHeader,
		size: size, changes: s.changes, gaps: s.gaps.Copy(),
	})
	if s.use != nil {
		s.use(s.recent.bytes)
		s.engine.Announce(s.region.Table)
	}
}

// entered follows an entry. The caller holds mu.
func (s *State) entered() {
	if s.unpublished = true; !s.inBatch {
		s.publish()
	}
}

// BeginBatch holds back new views until EndBatch.
func (s *State) BeginBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inBatch = true
}

// EndBatch shows readers the entries of a batch.
func (s *State) EndBatch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inBatch = false; s.unpublished {
		s.publish()
	}
}

// replace publishes a new layout and the writes since it. The caller holds mu.
func (s *State) replace(l *layout, recent *memtable) {
	old := s.layout
	s.layout, s.recent, s.running, s.newer = l, recent, nil, nil
	if l.size.Stored == l.size.Bytes { // No tombstone is left in the layers, so the gaps would only take up memory.
		s.gaps = gaps.Set{}
	}
	s.publish()
	old.release()
}

// Own says that the region is served here. From then on use is told how many bytes a checkpoint would free.
func (s *State) Own(use func(bytes int64)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.use = use
	s.publish()
}

// Blank reports whether nothing has ever been written.
func (s *State) Blank() bool { return s.current.Load().clock == 0 }

// Close ends the state. What it has cached stays until release is called, if that is not nil.
func (s *State) Close() (release func()) {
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
func (s *State) Apply(op shard.Op, data []byte) (result Result, err error) {
	switch {
	case op == opNudge:
		return Result{}, nil
	case op == opRaise:
		return Result{}, s.raise(fields{rest: string(data)})
	case op == opCall:
		return Result{}, s.call(fields{rest: string(data)})
	case op > opCall:
		return Result{}, region.Errorf(region.ErrInvalid, "an entry of type %d has a newer format than this program reads: upgrade rootmeta", op)
	}
	entry := fields{rest: string(data)}
	h := entry.header()
	if entry.bad || op != opWrite && op != opSeal {
		return Result{}, s.unreadable(op)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if result.Refused = s.admit(s.region, op, h); result.Refused != nil {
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
		return Result{}, err
	}
	s.entered()
	return result, nil
}

func (s *State) raise(entry fields) error {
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

func (s *State) unreadable(op shard.Op) error {
	return region.Errorf(region.ErrDamaged, "the journal of region %s has an entry of type %d that cannot be read", s.region.Name(), op)
}

// write carries out each mutation that the request has not carried out before.
func (s *State) write(requestID string, entry fields) (Result, error) {
	request, err := s.recall(requestID)
	if err != nil {
		return Result{}, err
	}
	if len(request.known) > maxBatchRows*4 {
		return Result{Refused: region.Errorf(region.ErrInvalid, "the request id was already used for %d rows; the limit is %d", len(request.known), maxBatchRows*4)}, nil
	}
	var results []Outcome
	for entry.rest != "" {
		m := entry.mutation()
		if entry.bad {
			return Result{}, s.unreadable(opWrite)
		}
		result, settled := request.outcome(m.key)
		if !settled {
			if result, err = s.mutate(m); err != nil {
				return Result{}, err
			}
			request.note(m.key, receipt{outcome: result})
		}
		results = append(results, result)
	}
	s.remember(request)
	return Result{Outcomes: results}, nil
}

func (s *State) remember(r request) {
	if receipts := string(r.fresh); receipts != "" {
		s.recent.remember(r.id, receipts)
		if s.newer != nil {
			s.newer.remember(r.id, receipts)
		}
	}
}

func (s *State) mutate(m mutation) (Outcome, error) {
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
	} else if count > region.MaxColumns {
		return newOutcome(tooWide, uint64(count)), nil
	}
	s.clock = max(s.clock, version)
	row := string(both) // One allocation holds the key and the value.
	s.set(row[:len(m.key)], row[len(m.key):], stored)
	return newOutcome(done, version), nil
}

// set replaces a row. Either value is "" for no row.
func (s *State) set(key, stored, old string) {
	oldBytes := storedBytes(key, old)
	s.recent.set(key, stored, oldBytes)
	if old == "" {
		s.gaps.Fill(key)
	}
	if s.newer != nil {
		s.newer.set(key, stored, oldBytes)
	}
	if s.use != nil && region.IsIndex(s.region.Table) {
		s.changes.add(change{key, stored, s.clock})
	} else { // Nobody watches a follower or a recovery, and the rows' versions will tell what they missed.
		s.changes = changeLog{since: s.clock}
	}
}
