package rows

// A region forgets request ids by the floor in an entry's header, so that every replay forgets the same ones.
// A region that nobody writes needs an entry just for that.

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/engine/shard"
)

// idAt returns what lies below the request ids of that time and later.
func idAt(t time.Time) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(max(t.UnixMicro(), 0))))
}

// Forget returns an entry after which the requests before a time are forgotten. It forgets no id above the
// highest that the region has seen, or a server whose clock is ahead would shut out the requests to come.
func (s *State) Forget(before time.Time) (shard.Op, []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	highest, _, _ := s.recent.requests.Max()
	for _, p := range s.layout.requests {
		highest = max(highest, p.Last)
	}
	floor := header{floor: min(idAt(before), highest+"\x00")}
	return opCall, appendString(appendString(floor.encode(&Batch{}), ""), "")
}

// Overfull returns the time before which the region should by now have forgotten its requests, and the bytes
// of chunks that forgetting them would free.
func (s *State) Overfull(now time.Time) (before time.Time, bytes int64) {
	v := s.current.Load()
	if v == nil {
		return before, 0
	}
	floor := min(v.layout.floor, idAt(now.Add(-minRemembered))) + idAt(time.Time{}) // A page's start may be cut short.
	before = time.UnixMicro(int64(binary.BigEndian.Uint64([]byte(floor))))
	for _, p := range v.layout.requests {
		if p.Last < idAt(before) {
			bytes += p.Total.Bytes
		}
	}
	return before, bytes
}

// Borrows reports whether the view rests on a chunk that a predecessor wrote.
func (v *View) Borrows(hash string) bool {
	for _, file := range v.layout.files() {
		if !strings.Contains(file.Name, hash) {
			return true
		}
	}
	return false
}
