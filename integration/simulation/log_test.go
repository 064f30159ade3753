package simulation

import (
	"context"
	"flag"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
)

var showLog = flag.Bool("log", false, "print what the simulated processes log, even if the test passes")

const maxLogLines = 2000

// A logbook keeps what the processes of a world log, and prints it if the test fails. A replay may
// take another course, so the failing run's own log is the one to read.
type logbook struct {
	mu    sync.Mutex
	lines []slog.Record
}

func newLogbook(t *testing.T) *logbook {
	book := &logbook{}
	t.Cleanup(func() {
		if t.Failed() || *showLog {
			out := slog.NewTextHandler(t.Output(), nil)
			for _, line := range book.lines {
				_ = out.Handle(context.Background(), line)
			}
		}
	})
	return book
}

func (b *logbook) of(process string) *slog.Logger {
	return slog.New(scribe{book: b}).With("process", process)
}

// A scribe is a [slog.Handler] that puts off formatting, since most logs are never read.
type scribe struct {
	book  *logbook
	attrs []slog.Attr
}

func (scribe) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (s scribe) WithGroup(string) slog.Handler                  { return s }
func (s scribe) WithAttrs(attrs []slog.Attr) slog.Handler {
	return scribe{s.book, slices.Concat(s.attrs, attrs)}
}

func (s scribe) Handle(_ context.Context, line slog.Record) error {
	line = line.Clone()
	line.AddAttrs(s.attrs...)
	s.book.mu.Lock()
	defer s.book.mu.Unlock()
	if len(s.book.lines) < maxLogLines {
		s.book.lines = append(s.book.lines, line)
	}
	return nil
}

// said reports whether a process has logged a message that begins so.
func (b *logbook) said(message string) bool { return b.count(message) > 0 }

func (b *logbook) count(message string) (n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, line := range b.lines {
		if strings.HasPrefix(line.Message, message) {
			n++
		}
	}
	return n
}
