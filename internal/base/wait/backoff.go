package wait

import (
	"context"
	"time"
)

// A Backoff gives the pauses between attempts. Each is twice the one before, from First up to Longest.
type Backoff struct {
	First, Longest time.Duration

	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Longest)
	return b.last
}

// Sleep is [Sleep] for the next pause.
func (b *Backoff) Sleep(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset starts again from First.
func (b *Backoff) Reset() { b.last = 0 }
