package rpc

import (
	"context"
	"encoding/base64"
	"errors"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const kindFailed = "failed"

var kinds = []struct {
	err  error
	name string
	code codes.Code
}{
	{region.ErrUnknownOutcome, "unknown_outcome", codes.Unknown},
	{region.ErrNoRow, "no_row", codes.NotFound},
	{region.ErrNoTable, "no_table", codes.NotFound},
	{region.ErrExists, "exists", codes.AlreadyExists},
	{region.ErrConflict, "conflict", codes.Aborted},
	{region.ErrStaleRoute, "stale_route", codes.FailedPrecondition},
	{region.ErrUnavailable, "unavailable", codes.Unavailable},
	{region.ErrInvalid, "invalid", codes.InvalidArgument},
	{region.ErrDenied, "denied", codes.PermissionDenied},
	{region.ErrDamaged, "damaged", codes.DataLoss},
}

// KindName returns the name that err's kind has on the wire and in JSON.
func KindName(err error) string {
	name, _ := classify(err)
	return name
}

func classify(err error) (string, codes.Code) {
	for _, kind := range kinds {
		if errors.Is(err, kind.err) {
			return kind.name, kind.code
		}
	}
	return kindFailed, codes.Internal
}

// WireError returns err as a message, and nil for nil.
func WireError(err error) *wire.Error {
	if err == nil {
		return nil
	}
	m := &wire.Error{Kind: KindName(err), Message: strings.ToValidUTF8(err.Error(), "\uFFFD")}
	if e, ok := errors.AsType[*region.Error](err); ok {
		for _, r := range e.Newer {
			m.Newer = append(m.Newer, WireRoute(r))
		}
	}
	return m
}

// Error undoes [WireError].
func Error(m *wire.Error) error {
	if m == nil {
		return nil
	}
	for _, kind := range kinds {
		if kind.name == m.GetKind() {
			e := &region.Error{Kind: kind.err, Message: m.GetMessage()}
			for _, r := range m.GetNewer() {
				e.Newer = append(e.Newer, Route(r))
			}
			return e
		}
	}
	return errors.New(m.GetMessage())
}

// Portable wraps err so that its kind survives being returned from any gRPC handler.
func Portable(err error) error {
	if err == nil {
		return nil
	}
	// It is the node's own client that is closed, and the caller's can ask another node.
	if errors.Is(err, ErrClosed) && !errors.Is(err, region.ErrUnknownOutcome) {
		err = region.Errorf(region.ErrUnavailable, "the node is stopping")
	}
	return portable{err}
}

type portable struct{ error }

func (p portable) Unwrap() error { return p.error }

// GRPCStatus is what gRPC looks for in a handler's error.
func (p portable) GRPCStatus() *status.Status {
	name, code := classify(p.error)
	if name == kindFailed && (errors.Is(p.error, context.Canceled) || errors.Is(p.error, context.DeadlineExceeded)) {
		return status.FromContextError(p.error)
	}
	m := WireError(p.error)
	fitTrailers(m)
	plain := status.New(code, m.GetMessage())
	if detailed, err := plain.WithDetails(m); err == nil {
		return detailed
	}
	return plain
}

// fitTrailers keeps an error within the 8 KiB of trailers that most of gRPC's libraries allow. The message
// goes three times: percent-encoded, and twice among the details, which are in base64.
func fitTrailers(m *wire.Error) {
	const room, overhead = 8 << 10, 768
	size := func() int {
		return overhead + len(url.PathEscape(m.GetMessage())) + base64.StdEncoding.EncodedLen(len(m.GetMessage())+proto.Size(m))
	}
	for size() > room && len(m.GetMessage()) > 512 { // What is long in it is a key, which is in the middle.
		text, keep := m.GetMessage(), len(m.GetMessage())/3
		m.Message = strings.ToValidUTF8(text[:keep]+"…"+text[len(text)-keep:], "")
	}
	for size() > room {
		m.Newer = m.Newer[:len(m.Newer)-1]
	}
}

// Recover returns the error that [Portable] sent, if err is a gRPC status that carries one.
// Otherwise it returns err.
func Recover(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		for _, detail := range s.Details() {
			if m, ok := detail.(*wire.Error); ok {
				return Error(m)
			}
		}
	}
	return err
}

// Restore is [Recover] for a user's own call: the error has its kind, and is still the status that it was.
// It also knows a bare [region.ErrStaleRoute], of which gRPC passes on only the text.
func Restore(err error) error {
	s, ok := status.FromError(err)
	if !ok || KindName(err) != kindFailed {
		return err
	}
	if s.Code() == codes.Unknown && s.Message() == region.ErrStaleRoute.Error() {
		return restored{region.ErrStaleRoute, s}
	}
	if recovered := Recover(err); KindName(recovered) != kindFailed {
		return restored{recovered, s}
	}
	return err
}

// WithStatus returns err as one that gRPC takes for a status.
func WithStatus(err error, s *status.Status) error { return restored{err, s} }

type restored struct {
	error
	status *status.Status
}

func (r restored) Unwrap() error              { return r.error }
func (r restored) GRPCStatus() *status.Status { return r.status }

// HasKind reports whether err matches one of the kinds of package region.
func HasKind(err error) bool { return KindName(err) != kindFailed }

// Repeatable makes the error of a call that is safe to send twice say so.
func Repeatable(err error) error {
	if errors.Is(err, region.ErrUnknownOutcome) {
		return region.Errorf(region.ErrUnavailable, "%v", err)
	}
	return err
}

// ErrNoReply matches a call that ended without the server's answer: the connection failed, or
// time ran out. If the request cannot have left this process, the error is also
// [region.ErrUnavailable]; if it may have been carried out, [region.ErrUnknownOutcome].
var ErrNoReply = errors.New("no reply")

// ErrRefused matches, besides [ErrNoReply], a call to a port that nothing listened on when it was
// last dialled. See [Pool.Refuses].
var ErrRefused = errors.New("connection refused")

type noReplyError struct {
	message string
	matches []error
}

func (e *noReplyError) Error() string   { return e.message }
func (e *noReplyError) Unwrap() []error { return e.matches }

// callError gives a kind to what a call to address returned.
func callError(err error, address string, sent bool) error {
	s, ok := status.FromError(err)
	if !ok || len(s.Details()) > 0 {
		return Recover(err)
	}
	if err := tlsMismatch(address, s.Message()); err != nil && !sent {
		return err
	}
	switch s.Code() {
	case codes.Unauthenticated, codes.PermissionDenied:
		return region.Errorf(region.ErrDenied, "%s: %s", address, s.Message())
	case codes.ResourceExhausted: // A stream that a proxy resets has this code too, and may have been served.
		if strings.Contains(s.Message(), "larger than max") {
			return region.Errorf(region.ErrInvalid, "%s: %s; the limit is %d MiB a message", address, s.Message(), MaxMessageBytes>>20)
		}
	}
	e := &noReplyError{message: "no reply from " + address + ": " + s.Message(), matches: []error{ErrNoReply, region.ErrUnavailable}}
	switch {
	case sent && s.Code() != codes.Unimplemented:
		e.matches[1] = region.ErrUnknownOutcome
	// gRPC passes on only the text of a dial error. In that of a lookup, it is the name server that refuses.
	case strings.Contains(s.Message(), ErrRefused.Error()) && !strings.Contains(s.Message(), ": lookup "):
		e.message = "no reply from " + address + ": " + ErrRefused.Error()
		e.matches = append(e.matches, ErrRefused)
	}
	return e
}
