package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/internal/app/show"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/region"
)

// The exit statuses.
const (
	exitDone        = 0
	exitNo          = 1
	exitInvalid     = 2
	exitFailed      = 3
	exitUnknown     = 4
	exitInterrupted = 130 // as a shell reports Ctrl-C
)

// errFaults is the kind of the error with which check says no.
var errFaults = errors.New("faults")

func statusOf(err error) int {
	_, own := errors.AsType[method.OwnError](err)
	switch {
	case own:
		return exitNo
	case errors.Is(err, region.ErrUnknownOutcome):
		return exitUnknown
	case errors.Is(err, region.ErrNoRow), errors.Is(err, region.ErrNoTable), errors.Is(err, region.ErrExists),
		errors.Is(err, region.ErrConflict), errors.Is(err, errFaults):
		return exitNo
	case errors.Is(err, region.ErrInvalid):
		return exitInvalid
	default:
		return exitFailed
	}
}

// exit prints err, if there is anything to say, and returns the exit status.
func (p *program) exit(ctx context.Context, err error, asJSON bool) int {
	_, stopped := errors.AsType[*ingest.StoppedError](err)
	status := statusOf(err)
	if ctx.Err() != nil {
		status = exitInterrupted
	}
	switch {
	case err == nil, errors.Is(err, syscall.EPIPE) && errors.Is(err, errOutput): // The reader has what it wanted.
		return exitDone
	case status == exitInterrupted && !stopped && !errors.Is(err, region.ErrUnknownOutcome): // Nothing is left half done.
		return status
	}
	message := printable(withoutPasswords(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; ")))
	if !asJSON {
		p.note("%s", message)
		return status
	}
	record := show.ErrorOf(err)
	if record.Message = message; errors.Is(err, errFaults) {
		record.Error = errFaults.Error()
	}
	_ = newEncoder(p.Stderr).Encode(record) // There is nowhere left to complain.
	return status
}

// note prints a line for a person on standard error.
func (p *program) note(format string, args ...any) {
	_, _ = fmt.Fprintln(p.Stderr, "rootmeta:", printable(fmt.Sprintf(format, args...)))
}
