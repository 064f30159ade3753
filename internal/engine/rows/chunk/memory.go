package chunk

import (
	"io/fs"
	"sync"
)

// InMemory keeps pages for a repair, and for a simulation, whose clock would never advance past Badger's goroutines.
func InMemory() Pages { return &memory{chunks: map[uint64][]Page{}} }

type memory struct {
	mu     sync.RWMutex
	chunks map[uint64][]Page
}

func (m *memory) Put(id uint64, pages []Page) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.chunks[id] = pages
	return nil
}

func (m *memory) Get(key PageKey, _ int) (Page, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	pages, ok := m.chunks[key.Chunk]
	if !ok {
		return "", fs.ErrNotExist
	}
	return pages[key.N], nil
}

func (m *memory) Remove(id uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.chunks, id)
}

func (m *memory) Close() error { return nil }
