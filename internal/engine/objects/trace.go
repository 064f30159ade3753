package objects

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/tracing"
)

const turnStep, commitStep = "turn", "commit"

// A sharedTrace lets the messages and timers that share a turn each show that turn's wait and its commit, in their
// own traces. Only the turn's holder uses it.
type sharedTrace struct {
	asked, granted time.Time         // zero while tracing is off
	guests         []context.Context // those that are not in the holder's trace
}

// admit notes a message that runs in the holder's turn.
func (s *sharedTrace) admit(holder, message context.Context) {
	if !s.asked.IsZero() && tracing.Active(message) && !tracing.SameTrace(holder, message) {
		tracing.Past(message, turnStep, s.asked, s.granted)
		s.guests = append(s.guests, message)
	}
}

// commitSpans are those of one commit. It is nil if none is traced.
type commitSpans []tracing.Span

func (s *sharedTrace) startCommit(holder context.Context) (spans commitSpans) {
	if tracing.Active(holder) {
		s.guests = append(s.guests, holder)
	}
	for _, ctx := range s.guests {
		_, span := tracing.Start(ctx, tracing.Step{Name: commitStep})
		spans = append(spans, span)
	}
	return spans
}

func (spans commitSpans) end(outcome string) {
	for _, span := range spans {
		span.End(outcome)
	}
}
