// Package s3 is a [store.Store] under one prefix of a bucket, on Amazon or on anything that speaks S3.
//
// A file is created with If-None-Match, so that only one of several creators succeeds. If a reply is lost, the retry may
// find an object in its way. A nonce in the object's metadata then tells the writer's own object from another's.
package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/store"
)

const (
	// nonceKey is the metadata by which a Create knows its own object.
	nonceKey = "rootmeta-nonce"
	// concurrentDeletes is how many objects one Delete removes at once. Single deletes are free of
	// charge, and unlike the batch call they work alike on every store that speaks S3.
	concurrentDeletes = 16
	// oneByOneFor is how long a store is taken to lack the batch call. No refusal proves that it does.
	oneByOneFor = 10 * time.Minute
)

// A bucket is a store under one prefix of an S3 bucket.
type bucket struct {
	client   *s3.Client
	name     string
	prefix   string // empty, or ends in "/"
	pageKeys int32
	// batchRefused is when the store last seemed to lack DeleteObjects.
	batchRefused atomic.Pointer[time.Time]
}

func (b *bucket) String() string {
	return strings.TrimSuffix(Scheme+b.name+"/"+b.prefix, "/")
}

func (b *bucket) key(name string) *string { return aws.String(b.prefix + name) }

func (b *bucket) Create(ctx context.Context, name string, data []byte) error {
	if err := store.Admit(ctx, name); err != nil {
		return err
	}
	return b.create(ctx, name, data)
}

// create repeats only the very same bytes. The object in its way may be its own, from an attempt
// whose reply was lost; the nonce tells.
func (b *bucket) create(ctx context.Context, name string, data []byte) error {
	sum := md5.Sum(data) // A bucket with Object Lock takes no PUT without it.
	nonce, digest := rand.Text(), base64.StdEncoding.EncodeToString(sum[:])
	return b.retry(ctx, "create", name, func(ctx context.Context) error {
		_, err := b.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &b.name, Key: b.key(name), Body: bytes.NewReader(data),
			IfNoneMatch: aws.String("*"), Metadata: map[string]string{nonceKey: nonce}, ContentMD5: &digest,
		})
		if statusOf(err) != http.StatusPreconditionFailed {
			return err
		}
		head, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: b.key(name)})
		switch {
		case statusOf(err) == http.StatusNotFound:
			return errors.New("the object in the way has been deleted")
		case err != nil:
			return err
		case head.Metadata[nonceKey] != nonce:
			return fs.ErrExist
		}
		return nil
	})
}

func (b *bucket) Get(ctx context.Context, name string) ([]byte, error) {
	if err := store.Admit(ctx, name); err != nil {
		return nil, err
	}
	return b.get(ctx, name)
}

func (b *bucket) get(ctx context.Context, name string) (data []byte, err error) {
	err = b.retry(ctx, "get", name, func(ctx context.Context) error {
		object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.key(name)})
		// Absence renews a lease, so no other 404 may pass for it: not a lost bucket's, nor a proxy's.
		if codeOf(err) == "NoSuchKey" {
			return fs.ErrNotExist
		} else if err != nil {
			return err
		}
		defer object.Body.Close()
		data, err = io.ReadAll(object.Body)
		return err
	})
	return data, err
}

// Has reports whether a file exists. Its no is only a hint: the reply has no body, so any 404 passes for absence.
func (b *bucket) Has(ctx context.Context, name string) (has bool, err error) {
	if err := store.Admit(ctx, name); err != nil {
		return false, err
	}
	err = b.retry(ctx, "get", name, func(ctx context.Context) error {
		_, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: b.key(name)})
		if has = err == nil; statusOf(err) == http.StatusNotFound {
			return nil
		}
		return err
	})
	return has, err
}

func (b *bucket) List(ctx context.Context, dir string) (names []string, err error) {
	prefix, err := store.AdmitDir(ctx, dir)
	if err != nil {
		return nil, err
	}
	request := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: b.key(prefix), Delimiter: aws.String("/"), MaxKeys: &b.pageKeys}
	add := func(key *string) {
		name := strings.TrimPrefix(aws.ToString(key), *request.Prefix)
		if name != "" && !strings.HasPrefix(name, store.TemporaryPrefix) {
			names = append(names, name)
		}
	}
	for {
		page, err := b.page(ctx, dir, request)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			add(object.Key)
		}
		for _, below := range page.CommonPrefixes {
			add(below.Prefix)
		}
		if !*page.IsTruncated {
			slices.Sort(names)
			return slices.Compact(names), nil
		}
		request.ContinuationToken = page.NextContinuationToken
	}
}

// page returns a page that either says it is the last, or leads to another.
func (b *bucket) page(ctx context.Context, dir string, request *s3.ListObjectsV2Input) (page *s3.ListObjectsV2Output, err error) {
	err = b.retry(ctx, "list", dir, func(ctx context.Context) error {
		if page, err = b.client.ListObjectsV2(ctx, request); err != nil {
			return err
		}
		next := aws.ToString(page.NextContinuationToken)
		if page.IsTruncated == nil || *page.IsTruncated && (next == "" || next == aws.ToString(request.ContinuationToken)) {
			return errors.New("the listing is incomplete")
		}
		return nil
	})
	return page, err
}

func (b *bucket) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := store.Admit(ctx, name); err != nil {
			return err
		}
	}
	for len(names) > 1 && b.deleteMany(ctx, names[:min(len(names), maxPageKeys)]) {
		names = names[min(len(names), maxPageKeys):]
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentDeletes)
	for _, name := range names {
		group.Go(func() error { return b.delete(ctx, name) })
	}
	return group.Wait()
}

// lackingStatuses are how stores refuse a call that they lack.
var lackingStatuses = []int{http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotImplemented}

// deleteMany reports whether all are gone. If not, deleting them one by one says why.
func (b *bucket) deleteMany(ctx context.Context, names []string) (gone bool) {
	if refused := b.batchRefused.Load(); refused != nil && time.Since(*refused) < oneByOneFor {
		return false
	}
	request := &types.Delete{Quiet: aws.Bool(true)}
	for _, name := range names {
		request.Objects = append(request.Objects, types.ObjectIdentifier{Key: b.key(name)})
	}
	_ = b.retry(ctx, "delete", names[0], func(ctx context.Context) error {
		reply, err := b.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &b.name, Delete: request})
		if slices.Contains(lackingStatuses, statusOf(err)) && !mayPass(err) {
			b.batchRefused.Store(new(time.Now()))
			return nil
		}
		gone = err == nil && len(reply.Errors) == 0
		return err
	})
	return gone
}

func (b *bucket) delete(ctx context.Context, name string) error {
	return b.retry(ctx, "delete", name, func(ctx context.Context) error {
		_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(name)})
		if codeOf(err) == "NoSuchKey" {
			return nil
		}
		return err
	})
}
