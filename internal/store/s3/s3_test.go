package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A fault stands between one request and the real store, which forward asks.
type fault func(w http.ResponseWriter, forward func() *httptest.ResponseRecorder)

// A proxy passes requests on, but for the next few, which meet its faults.
type proxy struct {
	mu     sync.Mutex
	faults []fault
}

func (p *proxy) inject(faults ...fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = faults
}

func (p *proxy) next() fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.faults) == 0 {
		return pass
	}
	f := p.faults[0]
	p.faults = p.faults[1:]
	return f
}

func startProxy(t *testing.T, endpoint string) *proxy {
	target, err := url.Parse(endpoint)
	storetest.Must(t, err)
	p, upstream := new(proxy), httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.next()(w, func() *httptest.ResponseRecorder {
			reply := httptest.NewRecorder()
			upstream.ServeHTTP(reply, r)
			return reply
		})
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	return p
}

func pass(w http.ResponseWriter, forward func() *httptest.ResponseRecorder) {
	reply := forward()
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

func answer(status int, body string) fault {
	return func(w http.ResponseWriter, _ func() *httptest.ResponseRecorder) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func refuse(status int, code string) fault {
	return answer(status, "<Error><Code>"+code+"</Code><Message>injected</Message></Error>")
}

// loseReply lets the request land, and then meanwhile happen.
func loseReply(meanwhile func()) fault {
	return func(_ http.ResponseWriter, forward func() *httptest.ResponseRecorder) {
		forward()
		meanwhile()
		panic(http.ErrAbortHandler)
	}
}

func breakOff(w http.ResponseWriter, forward func() *httptest.ResponseRecorder) {
	reply := forward()
	reply.Body.Truncate(reply.Body.Len() / 2)
	pass(w, func() *httptest.ResponseRecorder { return reply })
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

func TestS3(t *testing.T) {
	endpoint, top := fixture.MinIO(t)
	location := func(t *testing.T) string { return "s3://" + top + "/" + t.Name() }
	storetest.KeepsPromises(t, func(t *testing.T) store.Store { return open(t, location(t)) })
	t.Run("ObjectLock", func(t *testing.T) {
		s := open(t, "s3://"+fixture.LockedBucket(t, endpoint)+"/savepoints")
		storetest.Create(t, s, "a", "b")
		storetest.Holds(t, s, "a", "a")
		storetest.Is(t, s.Create(t.Context(), "a", nil), fs.ErrExist)
		storetest.Must(t, s.Delete(t.Context(), "a"))
		storetest.Lists(t, s, "", "b")
	})
	for name, test := range s3Faults {
		t.Run(name, func(t *testing.T) {
			direct := open(t, location(t))
			p := startProxy(t, endpoint)
			test(t, p, open(t, location(t)), direct)
		})
	}
}

var s3Faults = map[string]func(t *testing.T, p *proxy, s, direct store.Store){
	"ThrottlingAndServerErrorsAreRiddenOut": func(t *testing.T, p *proxy, s, _ store.Store) {
		for _, call := range []func(){
			func() { storetest.Create(t, s, "a") },
			func() { storetest.Holds(t, s, "a", "a") },
			func() { storetest.Lists(t, s, "", "a") },
			func() { storetest.Must(t, s.Delete(t.Context(), "a")) },
		} {
			p.inject(refuse(503, "SlowDown"), refuse(500, "InternalError"), answer(429, ""))
			call()
		}
		storetest.Lists(t, s, "", "")
	},
	"HasTellsAMissingFileFromARefusal": func(t *testing.T, p *proxy, s, _ store.Store) {
		storetest.Create(t, s, "a")
		b, _ := s.(*bucket)
		for name, want := range map[string]bool{"a": true, "b": false} {
			if has, err := b.Has(t.Context(), name); err != nil || has != want {
				t.Errorf("%s: got %v, %v", name, has, err)
			}
		}
		p.inject(answer(403, ""))
		if _, err := b.Has(t.Context(), "a"); err == nil {
			t.Error("a refusal has passed for an answer")
		}
	},
	"OneExpiredTokenAndALongSlowDownAreRiddenOut": func(t *testing.T, p *proxy, s, _ store.Store) {
		p.inject(append(slices.Repeat([]fault{refuse(503, "SlowDown")}, maxAttempts+1), pass, refuse(400, "ExpiredToken"))...)
		storetest.Create(t, s, "a", "b")
	},
	"AStalledBodyIsFetchedAgain": func(t *testing.T, p *proxy, s, _ store.Store) {
		storetest.Create(t, s, "first")
		fetched := make(chan struct{})
		p.inject(func(w http.ResponseWriter, _ func() *httptest.ResponseRecorder) {
			w.Header().Set("Content-Length", "5")
			_, _ = io.WriteString(w, "fi")
			_ = http.NewResponseController(w).Flush()
			<-fetched
		}, func(w http.ResponseWriter, forward func() *httptest.ResponseRecorder) {
			close(fetched)
			pass(w, forward)
		})
		ctx, cancel := context.WithTimeout(t.Context(), attemptTimeout/2)
		defer cancel()
		if data, err := s.Get(ctx, "first"); string(data) != "first" {
			t.Fatalf("got %q, %v", data, err)
		}
	},
	"AFailureOfTheCredentialsServiceIsNotBadInput": func(t *testing.T, _ *proxy, s, _ store.Store) {
		service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
		defer service.Close()
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_SECRET_ACCESS_KEY", "")
		t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.URL)
		_, err := Open(t.Context(), s.String())
		storetest.Is(t, err, region.ErrUnavailable, "cannot get credentials")
	},
	"A409IsNotTakenForAnExistingFile": func(t *testing.T, p *proxy, s, direct store.Store) {
		p.inject(refuse(409, "ConditionalRequestConflict"))
		storetest.Create(t, s, "a")
		storetest.Holds(t, direct, "a", "a")
	},
	"ASkewedClockIsCorrectedFor": func(t *testing.T, p *proxy, s, direct store.Store) {
		// This reply has the SDK sign a day ahead, so the store itself refuses the next request.
		p.inject(func(w http.ResponseWriter, forward func() *httptest.ResponseRecorder) {
			w.Header().Set("Date", time.Now().Add(24*time.Hour).UTC().Format(http.TimeFormat))
			refuse(403, "RequestTimeTooSkewed")(w, forward)
		})
		storetest.Create(t, s, "a")
		storetest.Holds(t, direct, "a", "a")
	},
	"ACreateWhoseReplyIsLostKnowsItsOwnObject": func(t *testing.T, p *proxy, s, _ store.Store) {
		p.inject(loseReply(func() {}), pass, refuse(500, "InternalError"))
		storetest.Create(t, s, "a")
		p.inject(loseReply(func() {}))
		storetest.Is(t, s.Create(t.Context(), "a", []byte("a")), fs.ErrExist)
	},
	"ALostCreateThatWasDeletedIsRepeatedWithTheSameBytes": func(t *testing.T, p *proxy, s, direct store.Store) {
		p.inject(loseReply(func() {
			if err := direct.Delete(t.Context(), "a"); err != nil {
				t.Error(err)
			}
		}))
		storetest.Create(t, s, "a")
		storetest.Holds(t, direct, "a", "a")
	},
	"AReplyThatBreaksOffIsNotTakenForTheWhole": func(t *testing.T, p *proxy, s, _ store.Store) {
		storetest.Create(t, s, "first", "second")
		p.inject(breakOff)
		storetest.Holds(t, s, "first", "first")
		p.inject(breakOff, answer(200, ""), answer(200, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"))
		storetest.Lists(t, s, "", "first second")
	},
	"AListingOfManyPagesIsCompleteOrAnError": func(t *testing.T, p *proxy, s, direct store.Store) {
		s.(*bucket).pageKeys = 2
		storetest.Create(t, direct, "a", "b/1", "b/2", "c", "d", "e/1", "f")
		p.inject(pass, refuse(503, "SlowDown"))
		storetest.Lists(t, s, "", "a b/ c d e/ f")
		p.inject(pass, refuse(403, "AccessDenied"))
		if some, err := s.List(t.Context(), ""); err == nil || len(some) > 0 {
			t.Fatalf("listed %d files, with error %v", len(some), err)
		}
	},
	"OnlyAMissingKeyIsAMissingFile": func(t *testing.T, p *proxy, s, _ store.Store) {
		for _, f := range []fault{refuse(404, "NoSuchBucket"), answer(404, "not found")} {
			p.inject(f)
			if _, err := s.Get(t.Context(), "a"); err == nil || errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("got error %v", err)
			}
		}
	},
	"RetriesEndWithTheContext": func(t *testing.T, p *proxy, s, _ store.Store) {
		ctx, cancel := context.WithCancel(t.Context())
		p.inject(refuse(503, "SlowDown"), loseReply(cancel))
		storetest.Is(t, s.Create(ctx, "a", nil), context.Canceled, s.String()+"/a")
	},
	"AMissingBucketIsRefusedAtStart": func(t *testing.T, _ *proxy, _, _ store.Store) {
		_, err := Open(t.Context(), "s3://absent/prefix")
		storetest.Is(t, err, region.ErrInvalid, "bucket absent does not exist")
	},
	"WrongKeysAreRefusedAtStart": func(t *testing.T, _ *proxy, s, _ store.Store) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
		_, err := Open(t.Context(), s.String())
		storetest.Is(t, err, region.ErrDenied, "AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch")
	},
	"AnExpiredTokenIsRefusedAtStartAsSuch": func(t *testing.T, p *proxy, s, _ store.Store) {
		p.inject(slices.Repeat([]fault{refuse(400, "ExpiredToken")}, maxAttempts)...)
		_, err := Open(t.Context(), s.String())
		storetest.Is(t, err, region.ErrDenied, "credentials", "ExpiredToken")
	},
	"AStoreThatIgnoresConditionsIsRefusedAtStart": func(t *testing.T, p *proxy, s, _ store.Store) {
		for _, secondCreate := range []fault{answer(200, ""), refuse(501, "NotImplemented")} {
			p.inject(pass, pass, pass, secondCreate)
			_, err := Open(t.Context(), s.String())
			storetest.Is(t, err, region.ErrInvalid, "conditional writes")
		}
	},
}

func open(t *testing.T, location string) store.Store {
	t.Helper()
	s, err := Open(t.Context(), location)
	storetest.Must(t, err)
	return s
}
