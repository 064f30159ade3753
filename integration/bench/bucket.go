package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"
)

// A bucket is MinIO behind a relay, which counts requests and can hold them up.
type bucket struct {
	location string
	env      []string
	delay    atomic.Pointer[func() time.Duration]
	requests atomic.Int64
	// billed counts the requests that S3 charges most for: writes and listings.
	billed atomic.Int64
}

func (t *trial) bucket(ctx context.Context) (*bucket, error) {
	const user, password = "rootmeta", "rootmeta-bench"
	free, err := freeAddresses(ctx, 1)
	data := t.newPath("minio")
	if err := errors.Join(err, os.MkdirAll(filepath.Join(data, "bench"), 0o700)); err != nil { // A folder there is a bucket.
		return nil, err
	}
	cmd := exec.Command("minio", "server", "--quiet", "--address", free[0], "--certs-dir", t.newPath("certs"), data)
	cmd.Env = []string{"MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off"}
	p, err := t.start("minio", cmd)
	if err != nil {
		return nil, fmt.Errorf("this needs MinIO, which `make bench` fetches: %w", err)
	}
	if err := p.listening(ctx, free[0]); err != nil {
		return nil, err
	}
	b := &bucket{location: "s3://bench/store"}
	upstream := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: free[0]})
	upstream.Transport, upstream.ErrorLog = &http.Transport{MaxIdleConnsPerHost: 512}, log.New(io.Discard, "", 0)
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.requests.Add(1); r.Method == http.MethodPut || r.Method == http.MethodPost || r.URL.Query().Has("list-type") {
			b.billed.Add(1)
		}
		if delay := b.delay.Load(); delay == nil || sleep(r.Context(), (*delay)()) == nil {
			upstream.ServeHTTP(w, r)
		}
	}))
	t.cleanup(relay.Close)
	b.env = []string{
		"AWS_ENDPOINT_URL=" + relay.URL, "AWS_ACCESS_KEY_ID=" + user, "AWS_SECRET_ACCESS_KEY=" + password, "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
	}
	return b, nil
}

func (b *bucket) slow(delay func() time.Duration) { b.delay.Store(&delay) }
