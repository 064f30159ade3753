package object

import (
	"cmp"
	"errors"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/codec"
	"github.com/rootmeta/rootmeta/region"
)

// An Error is what a caller gets for any error that a method returned. The call has changed nothing.
//
// To tell your errors apart, declare each as a variable with a Code, and return it or wrap it.
// Callers match it with [errors.Is].
type Error struct {
	Code    string
	Message string
	// Kind is the kind of package region that the method's error had, or nil.
	Kind error
}

// Error returns the message, or the code if there is none.
func (e *Error) Error() string { return cmp.Or(e.Message, e.Code) }

// Unwrap returns the kind.
func (e *Error) Unwrap() error { return e.Kind }

// Is reports whether target is an Error with the same code, which is not empty.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && e.Code != "" && e.Code == other.Code
}

// result returns what a caller gets for the end of a call.
func result[Out any](reply []byte, err error) (out Out, _ error) {
	if own, ok := errors.AsType[method.OwnError](err); ok {
		return out, &Error{Code: own.Code, Message: own.Error(), Kind: errors.Unwrap(own.Err)}
	} else if err != nil {
		return out, err
	}
	if out, err = codec.UnmarshalReply[Out](reply); err != nil { // It must not look like a refusal.
		return out, region.Errorf(region.ErrUnknownOutcome, "the call was carried out, but its reply does not fit the method's type here: %v", err)
	}
	return out, nil
}
