package chunk

import (
	"io/fs"
	"sync"
)

// memory is the shelf of a simulation, whose clock would never advance past Badger's goroutines.
type memory struct {
	mu     sync.RWMutex
	chunks map[uint64][]page
}

func (m *memory) put(id uint64, pages []page) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.chunks[id] = pages
	return nil
}

func (m *memory) get(key pageKey, _ int) (page, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	pages, ok := m.chunks[key.chunk]
	if !ok {
		return "", fs.ErrNotExist
	}
	return pages[key.n], nil
}

func (m *memory) remove(id uint64, _ []Span) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.chunks, id)
	return nil
}

func (m *memory) busy() bool { return false }

func (m *memory) close() error { return nil }
