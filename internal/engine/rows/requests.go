package rows

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rootmeta/rootmeta/internal/engine/rows/chunk"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// The request memory maps a request id to a receipt for each row that it was carried out on:
//
//	receipt = hash of the row's key:u64  outcome:uvarint  [response]
//
// The hash is XXH64, seeded with the random half of the id. An id may have receipts in the
// memtable and in several chunks, as after a merge; all of them count.
const (
	requestIDBytes = 16
	hashBytes      = 8
	// requestMemoryBytes is how much a region remembers in chunks: about 280,000 single writes,
	// or 700,000 rows of large batches.
	requestMemoryBytes = 8 << 20
	// Whatever that takes, no id is forgotten until it is this old by the server's clock, which is a
	// client's default timeout. So a writer whose clock is fast cannot have others' ids forgotten.
	minRemembered = 30 * time.Second
	// Its own stay for longer. Once they take overrunFactor times the bytes, ids from ahead are refused.
	overrunFactor  = 8
	maxOverrunLead = 5 * time.Second
)

// An Outcome is what came of one mutation: a verdict in the low bits, and a number above them.
type Outcome uint64

type verdict uint8

const (
	done       verdict = iota // the number is the row's new version, or 0 after a delete
	conflicted                // the number is the version that the row had
	absent                    // there was no row to delete
	tooLarge                  // the number is the bytes that the row would have had
	tooWide                   // the number is the columns that it would have had
	forgotten                 // the request is older than the region remembers
	responded                 // to a call of an object; the number is the bytes of the response, which follows

	verdictBits = 3
)

func newOutcome(v verdict, number uint64) Outcome { return Outcome(number<<verdictBits | uint64(v)) }

func (o Outcome) verdict() verdict { return verdict(o & (1<<verdictBits - 1)) }

// Wire returns the outcome of a mutation of key as its writer is told it.
func (o Outcome) Wire(table string, key []byte) *wire.WriteResponse_Result {
	number := uint64(o >> verdictBits)
	if o.verdict() == done {
		return &wire.WriteResponse_Result{Version: number}
	}
	row := "row " + region.FormatKey(table, string(key)) + " of " + table
	var err error
	switch v := o.verdict(); {
	case v == conflicted && number == 0:
		err = region.Errorf(region.ErrConflict, "version conflict: %s does not exist", row)
	case v == conflicted:
		err = region.Errorf(region.ErrConflict, "version conflict: %s is at version %d", row, number)
	case v == absent:
		err = region.Errorf(region.ErrNoRow, "there is no %s", row)
	case v == tooLarge:
		err = region.Errorf(region.ErrInvalid, "%s would grow to %d bytes; the limit is %d (1 MiB)", row, number, region.MaxRowBytes)
	case v == tooWide:
		err = region.Errorf(region.ErrInvalid, "%s would have %d columns; the limit is %d", row, number, region.MaxColumns)
	default:
		err = region.Errorf(region.ErrUnknownOutcome, "the write to %s is older than its region remembers; read the row, and check this machine's clock", row)
	}
	return &wire.WriteResponse_Result{Error: rpc.WireError(err)}
}

// A request is what a region knows of one request id, while an entry that carries it is applied.
type request struct {
	id        string // "" for a write that only its mark orders
	forgotten bool
	known     map[uint64]receipt
	fresh     []byte // this entry's receipts
}

type receipt struct {
	outcome  Outcome
	response string
}

// recall reads no page for an id newer than the last checkpoint, which is nearly every id.
func (s *State) recall(id string) (request, error) {
	r := request{id: id, forgotten: id != "" && id < s.floor}
	if id == "" || r.forgotten {
		return r, nil
	}
	receipts, _ := s.recent.receipts(id)
	r.learn(receipts)
	for _, p := range s.layout.requests {
		receipts, _, err := p.Get(id)
		if err != nil {
			return r, err
		}
		r.learn(receipts)
	}
	return r, nil
}

func (r *request) learn(receipts string) {
	if receipts != "" && r.known == nil {
		r.known = map[uint64]receipt{}
	}
	for len(receipts) > hashBytes {
		result, rest, _ := chunk.Uvarint(receipts[hashBytes:])
		known := receipt{outcome: Outcome(result)}
		if known.outcome.verdict() == responded {
			n := min(result>>verdictBits, uint64(len(rest)))
			known.response, rest = rest[:n], rest[n:]
		}
		r.known[binary.LittleEndian.Uint64([]byte(receipts[:hashBytes]))] = known
		receipts = rest
	}
}

func (r *request) hash(key string) uint64 {
	var digest xxhash.Digest
	digest.ResetWithSeed(binary.BigEndian.Uint64([]byte(r.id[8:])))
	_, _ = digest.WriteString(key) // It cannot fail.
	return digest.Sum64()
}

// outcome returns the answer for key, unless the mutation has yet to be carried out.
func (r *request) outcome(key string) (result Outcome, settled bool) {
	if r.known == nil {
		return newOutcome(forgotten, 0), r.forgotten
	}
	known, settled := r.known[r.hash(key)]
	return known.outcome, settled
}

func (r *request) note(key string, result receipt) {
	if r.id != "" {
		r.fresh = appendReceipt(r.fresh, r.hash(key), result)
	}
}

func appendReceipt(dst []byte, hash uint64, r receipt) []byte {
	return append(binary.AppendUvarint(binary.LittleEndian.AppendUint64(dst, hash), uint64(r.outcome)), r.response...)
}

// joinReceipts returns the receipts of both, each once: siblings that merge again bring the same ones.
func joinReceipts(a, b string) string {
	if a == "" || a == b {
		return b
	}
	var both request
	both.learn(a)
	both.learn(b)
	joined := make([]byte, 0, len(a)+len(b))
	for hash, result := range both.known {
		joined = appendReceipt(joined, hash, result)
	}
	return string(joined)
}

// nextFloor returns the floor that an entry should carry, if any, or refuses its request id.
func (v *View) nextFloor(id string, keepBytes int64, now time.Time) (string, error) {
	if v.layout.floor <= v.floor {
		return "", nil
	}
	var bytes int64
	for _, p := range v.layout.requests {
		bytes += p.Total.Bytes
	}
	if bytes > overrunFactor*keepBytes && id > idAt(now.Add(maxOverrunLead)) {
		return "", region.Errorf(region.ErrUnavailable,
			"the region remembers its limit of %d MiB of requests, and this one is from ahead of the server's clock; check both clocks", overrunFactor*keepBytes>>20)
	}
	return min(v.layout.floor, idAt(now.Add(-minRemembered))), nil
}

// floorFor returns the id below which chunks must be forgotten for the rest to fit in keepBytes.
func floorFor(requests []piece, keepBytes int64) string {
	type page struct {
		start string
		bytes int64
	}
	var pages []page
	for _, p := range requests {
		for n, span := range p.Spans {
			pages = append(pages, page{span.Start, p.Through(n).Bytes - span.Before.Bytes})
		}
	}
	slices.SortFunc(pages, func(a, b page) int { return strings.Compare(b.start, a.start) })
	for _, p := range pages {
		if keepBytes -= p.bytes; keepBytes < 0 {
			return p.start
		}
	}
	return ""
}
