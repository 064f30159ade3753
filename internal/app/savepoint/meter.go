package savepoint

import (
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/client"
)

const reportEvery = 100 * time.Millisecond

// A meter counts rows for any number of goroutines, and makes one report at a time.
type meter struct {
	report func(client.Progress) // may be nil

	mu       sync.Mutex
	now      client.Progress
	reported time.Time
}

func (m *meter) add(rows int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now.Done += uint64(rows)
	if m.report != nil && (time.Since(m.reported) >= reportEvery || m.now.Done == m.now.Total) {
		m.reported = time.Now()
		m.report(m.now)
	}
}
