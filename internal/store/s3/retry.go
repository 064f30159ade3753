package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
)

const (
	maxAttempts = 8
	// A store that only asks its callers to slow down is given about a minute.
	maxThrottledAttempts         = 64
	firstBackoff, longestBackoff = 20 * time.Millisecond, 1280 * time.Millisecond
	// replyTimeout bounds the wait for a connection, and for each part of a reply; attemptTimeout, all of an attempt.
	replyTimeout   = 5 * time.Second
	attemptTimeout = 2 * time.Minute
)

// retry repeats attempt while its failure may pass. The SDK's own retries are off: they would
// report a conditional write that landed as a conflict, and give up on a 409.
func (b *bucket) retry(ctx context.Context, op, name string, attempt func(context.Context) error) error {
	for attempts, backoff := 1, firstBackoff; ; attempts, backoff = attempts+1, min(2*backoff, longestBackoff) {
		attemptCtx, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := attempt(attemptCtx)
		cancel()
		if err == nil {
			return nil
		}
		throttled := codeOf(err) == "SlowDown" || statusOf(err) == http.StatusTooManyRequests
		if attempts < maxAttempts && mayPass(err) || attempts < maxThrottledAttempts && throttled {
			if wait.Sleep(ctx, backoff/2+rand.N(backoff/2)) == nil {
				continue
			}
			if !errors.Is(err, ctx.Err()) {
				err = fmt.Errorf("%w, after %w", ctx.Err(), s3Error{err})
				return &fs.PathError{Op: op, Path: b.String() + "/" + name, Err: err}
			}
		}
		return &fs.PathError{Op: op, Path: b.String() + "/" + name, Err: s3Error{err}}
	}
}

// passingCodes come with a 400 or a 403. From the refusal of a skewed clock the SDK learns the store's
// time, and signs the next attempt with it.
var passingCodes = []string{"RequestTimeout", "IncompleteBody", "RequestTimeTooSkewed"}

// staleCodes say that temporary credentials have ended before their time. The SDK sees to fresh ones.
var staleCodes = []string{"ExpiredToken", "InvalidToken", "TokenRefreshRequired"}

func mayPass(err error) bool {
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return false
	}
	switch status := statusOf(err); status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented:
		return false
	default: // below 300, the reply never came or broke off
		return status < 300 || status >= 500 || slices.Contains(passingCodes, codeOf(err)) || slices.Contains(staleCodes, codeOf(err))
	}
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && (reply.Response == nil || reply.Response.Response == nil) {
		return 0
	}
	if reply, ok := errors.AsType[statusError](err); ok {
		return reply.HTTPStatusCode()
	}
	return 0
}

// A statusError is a refusal by the store, or by whatever gives out its credentials.
type statusError interface {
	error
	HTTPStatusCode() int
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// An s3Error shows the cause of an SDK error, without the layers around it.
type s3Error struct{ error }

func (e s3Error) Unwrap() error { return e.error }

func (e s3Error) Error() string {
	if refusal, ok := errors.AsType[smithy.APIError](e.error); ok {
		return region.Escape(fmt.Sprintf("%s (HTTP %d): %s", refusal.ErrorCode(), statusOf(e.error), refusal.ErrorMessage()))
	}
	if failure, ok := errors.AsType[*url.Error](e.error); ok {
		return region.Escape(failure.Err.Error())
	}
	return region.Escape(e.error.Error())
}
