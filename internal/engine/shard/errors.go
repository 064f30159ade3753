package shard

import (
	"context"
	"errors"

	"github.com/rootmeta/rootmeta/region"
)

// Causes that an error may match besides its kind from package region.
var (
	// ErrFenced says that another has claimed the shard.
	ErrFenced = errors.New("fenced")
	// ErrRetired says that the shard was split, merged or dropped, and takes no more entries.
	ErrRetired = errors.New("retired")
)

// A causedError has one kind, and also matches its causes.
type causedError struct {
	error
	causes []error
}

func (e *causedError) Unwrap() []error { return append([]error{e.error}, e.causes...) }

// recast gives err another kind, and keeps the causes that a caller may act on.
func recast(kind, err error) error {
	recast := &causedError{error: region.Errorf(kind, "%v", err)}
	for _, cause := range []error{ErrFenced, ErrRetired, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, cause) {
			recast.causes = append(recast.causes, cause)
		}
	}
	return recast
}

// withKind makes an error that has no kind, such as the store's, [region.ErrUnavailable].
func withKind(err error) error {
	if _, has := errors.AsType[*region.Error](err); has || err == nil {
		return err
	}
	return recast(region.ErrUnavailable, err)
}

func (h shardDir) refusal(why string, causes ...error) error {
	return &causedError{region.Errorf(region.ErrUnavailable, "%s %s", h, why), causes}
}

func (h shardDir) fenced() error  { return h.refusal("has been claimed by another owner", ErrFenced) }
func (h shardDir) retired() error { return h.refusal("has been retired", ErrRetired) }
func (h shardDir) dropped() error { return h.refusal("has been dropped", ErrRetired, ErrFenced) }

// damaged reports what is wrong with one of the shard's files.
func (h shardDir) damaged(base string, fault error) error {
	kind := region.ErrDamaged
	if errors.Is(fault, errNewerFormat) {
		kind = region.ErrInvalid // no older image may stand in for it
	}
	return region.Errorf(kind, "%s/%s %v", region.Escape(h.store.String()), region.Escape(h.path(base)), fault)
}

// What can be wrong with a file. Each follows its name in a message.
var (
	errMissing     = errors.New("is missing")
	errCutShort    = errors.New("is damaged: it is cut short")
	errChecksum    = errors.New("is damaged: its checksum is wrong")
	errMalformed   = errors.New("is damaged: it is not what its name says")
	errNewerFormat = errors.New("has a newer format than this program reads: upgrade rootmeta")
)

func unlessDamage(err error) error {
	if errors.Is(err, region.ErrDamaged) {
		return nil
	}
	return err
}
