package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/rootmeta/rootmeta/internal/store"
)

var (
	errUnconditional = errors.New("a second create of one name succeeded")
	errInconsistent  = errors.New("it is not strongly consistent")
	errNoAbsence     = errors.New("a read of a missing key must answer NoSuchKey")
)

// probe tries what fencing and leases depend on, and leaves nothing behind. It can catch a store that lags, but cannot
// prove that one never does.
func (b *bucket) probe(ctx context.Context) error {
	name := store.TemporaryPrefix + rand.Text()
	if err := b.expect(ctx, name, false); err != nil {
		return err
	}
	if err := b.create(ctx, name, []byte("first")); err != nil {
		return err
	}
	err := b.create(ctx, name, []byte("second"))
	switch {
	case err == nil:
		err = errUnconditional
	case errors.Is(err, fs.ErrExist):
		err = b.expect(ctx, name, true)
	}
	if err := cmp.Or(err, b.delete(ctx, name)); err != nil {
		return err
	}
	return b.expect(ctx, name, false)
}

// expect sees that a listing and a read both find an object, or that neither does.
func (b *bucket) expect(ctx context.Context, name string, there bool) error {
	page, err := b.page(ctx, "", &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: b.key(name)})
	if err != nil {
		return err
	}
	if listed := len(page.Contents) > 0; listed != there {
		return fmt.Errorf("%w: a listing missed a change that had finished", errInconsistent)
	}
	_, err = b.get(ctx, name)
	switch failed := err != nil && !errors.Is(err, fs.ErrNotExist); {
	case failed && !there && !mayPass(err):
		return fmt.Errorf("%w, not %w", errNoAbsence, errors.Unwrap(err))
	case failed:
		return err
	case (err == nil) != there:
		return fmt.Errorf("%w: a read missed a change that had finished", errInconsistent)
	}
	return nil
}
