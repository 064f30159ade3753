package rows

import (
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

// A call of an object is decided before it is journalled, by whoever holds the object's turn, and the
// next call builds on it at once. So its entry is what it wrote, and applying that refuses nothing.

// Recall returns the response that an object has durably given to a request id, if it has.
// An id that the region may have forgotten is [region.ErrUnknownOutcome].
func (s *State) Recall(id, object string) (response string, found bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.Load() == nil {
		return "", false, ErrClosing(s.region)
	}
	r, err := s.recall(id)
	if r.forgotten {
		return "", false, region.Errorf(region.ErrUnknownOutcome, "the call is older than its region remembers; check this machine's clock")
	}
	known, found := r.known[r.hash(object)]
	if found && s.unpublished { // Whoever is given the response must then be able to read what it wrote.
		s.publish()
	}
	return known.response, found, err
}

// call applies an opCall.
func (s *State) call(entry fields) error {
	h, object, response := entry.header(), entry.text(), entry.text()
	s.mu.Lock()
	defer s.mu.Unlock()
	for entry.rest != "" && !entry.bad {
		if m := entry.mutation(); !entry.bad {
			if _, err := s.mutate(m); err != nil {
				return err
			}
		}
	}
	if entry.bad {
		return s.unreadable(opCall)
	}
	if h.floor > s.floor {
		s.floor = strings.Clone(h.floor)
	}
	r := request{id: strings.Clone(h.requestID)}
	r.note(object, receipt{newOutcome(responded, uint64(len(response))), response})
	s.remember(r)
	s.entered()
	return nil
}
