package region

import (
	"errors"
	"fmt"
)

// The statuses are spelled out so that this package need not link net/http.
var httpStatuses = []struct {
	kind   error
	status int
}{
	{ErrUnknownOutcome, 504},
	{ErrStaleRoute, 421},
	{ErrUnavailable, 503},
	{ErrInvalid, 400},
	{ErrDenied, 403},
	{ErrNoRow, 404},
	{ErrExists, 409},
	{ErrNoTable, 410},
	{ErrConflict, 412},
}

// A refusal is a region server's word that it has not begun a call.
type refusal interface {
	error
	Refused()
}

// HTTPStatus returns the status that stands for err in a program's own HTTP service:
//
//	nil                200 OK
//	ErrInvalid         400 Bad Request
//	ErrDenied          403 Forbidden
//	ErrNoRow           404 Not Found
//	ErrExists          409 Conflict
//	ErrNoTable         410 Gone
//	ErrConflict        412 Precondition Failed
//	ErrStaleRoute      421 Misdirected Request
//	ErrUnavailable     503 Service Unavailable
//	ErrUnknownOutcome  504 Gateway Timeout
//	any other          500 Internal Server Error
//
// An [ErrUnavailable] with which a region server refused to begin a call is 421 too, since only that
// status makes a caller try again.
func HTTPStatus(err error) int {
	if err == nil {
		return 200
	}
	if _, ok := errors.AsType[refusal](err); ok && !errors.Is(err, ErrUnknownOutcome) {
		return 421
	}
	for _, m := range httpStatuses {
		if errors.Is(err, m.kind) {
			return m.status
		}
	}
	return 500
}

// HTTPError undoes [HTTPStatus], with message as the error's text. It returns nil for any 2xx
// status, and an error of no kind for a status that is not listed there.
//
// Only 421 promises that nothing was done, and makes a client try again. 503 is [ErrUnknownOutcome]:
// timeouts and load balancers give it too, while the work goes on.
func HTTPError(status int, message string) error {
	if status/100 == 2 {
		return nil
	}
	if message == "" {
		message = fmt.Sprintf("HTTP status %d", status)
	}
	if status == 503 {
		return &Error{Kind: ErrUnknownOutcome, Message: message}
	}
	for _, m := range httpStatuses {
		if m.status == status {
			return &Error{Kind: m.kind, Message: message}
		}
	}
	return errors.New(message)
}
