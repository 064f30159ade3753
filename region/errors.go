package region

import (
	"errors"
	"fmt"
)

// The kinds of error. Match them with [errors.Is], also after they have crossed gRPC.
var (
	// ErrNoRow says that the row does not exist.
	ErrNoRow = errors.New("no such row")
	// ErrNoTable says that the table, view, database or user does not exist.
	ErrNoTable = errors.New("no such table")
	// ErrExists says that the name is taken.
	ErrExists = errors.New("already exists")
	// ErrConflict says that a condition did not hold, and nothing was changed.
	ErrConflict = errors.New("conflict")
	// ErrStaleRoute says that the server does not own the key, and did nothing. Look it up again.
	ErrStaleRoute = errors.New("stale route")
	// ErrUnavailable says that the request was not carried out. It is safe to try again.
	ErrUnavailable = errors.New("unavailable")
	// ErrUnknownOutcome says that the request may or may not have taken effect.
	ErrUnknownOutcome = errors.New("unknown outcome")
	// ErrInvalid says that the request is wrong, or past a limit. Trying again will not help.
	ErrInvalid = errors.New("invalid")
	// ErrDenied says that the caller lacks the right.
	ErrDenied = errors.New("denied")
	// ErrDamaged says that a stored file is damaged or missing. Its region needs an operator.
	ErrDamaged = errors.New("damaged")
)

// An Error is a message for a person, and a kind for a program.
type Error struct {
	// Kind is one of the Err variables of this package.
	Kind    error
	Message string
	// Newer holds, for [ErrStaleRoute], the routes that replace the refused one, if the server knows them.
	Newer []Route
}

// Errorf returns an [Error] of one kind. The arguments only make up the message: none is wrapped,
// so the error never has two kinds.
func Errorf(kind error, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }

// Unwrap returns the kind.
func (e *Error) Unwrap() error { return e.Kind }
