package s3

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/region"
)

// A mock is just enough of S3 to be opened.
type mock struct {
	mu      sync.Mutex
	objects map[string]bool
	batches int
	// instead, if it returns a fault, answers for the mock.
	instead func(*http.Request) fault
}

// startMock leaves the SDK nowhere else to go, and gives it static keys.
func startMock(t *testing.T) *mock {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	m := &mock{objects: map[string]bool{}, instead: func(*http.Request) fault { return nil }}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_ENDPOINT_URL": server.URL, "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret",
	} {
		t.Setenv(name, value)
	}
	return m
}

func (m *mock) set(instead func(*http.Request) fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.instead = instead
}

func (m *mock) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name, reply := path.Base(r.URL.Path), answer(200, "")
	switch f := m.instead(r); {
	case f != nil:
		reply = f
	case r.URL.Query().Has("list-type"):
		listed := ""
		for name := range m.objects {
			listed += "<Contents><Key>" + name + "</Key></Contents>"
		}
		reply = answer(200, "<ListBucketResult><IsTruncated>false</IsTruncated>"+listed+"</ListBucketResult>")
	case r.Method == http.MethodPost:
		m.batches++
		reply = answer(200, "<DeleteResult/>")
	case r.Method == http.MethodPut && m.objects[name]:
		reply = refuse(412, "PreconditionFailed")
	case r.Method == http.MethodPut:
		m.objects[name] = true
	case r.Method == http.MethodDelete:
		delete(m.objects, name)
	case !m.objects[name]:
		reply = refuse(404, "NoSuchKey")
	}
	reply(w, nil)
}

func startCredentials(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	service := httptest.NewServer(handler)
	t.Cleanup(service.Close)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", service.URL)
	return service
}

func TestOnlyWrongSettingsOfCredentialsAreBadInput(t *testing.T) {
	startMock(t)
	service := startCredentials(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	_, err := Open(t.Context(), "s3://mock")
	storetest.Is(t, err, region.ErrInvalid)

	service.Close()
	_, err = Open(t.Context(), "s3://mock")
	storetest.Is(t, err, region.ErrUnavailable, "cannot get credentials", "refused")

	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", "")
	_, err = Open(t.Context(), "s3://mock")
	storetest.Is(t, err, region.ErrInvalid, "AWS_ variables")
}

func TestTheSDKRefreshesCredentialsAndKeepsThemWhileItCannot(t *testing.T) {
	m := startMock(t)
	var issued atomic.Int64
	startCredentials(t, func(w http.ResponseWriter, _ *http.Request) {
		if n := issued.Add(1); n <= 2 {
			_, _ = fmt.Fprintf(w, `{"AccessKeyId": "id%d", "SecretAccessKey": "s", "Token": "t%[1]d", "Expiration": %q}`,
				n, time.Now().Add(6*time.Hour).Format(time.RFC3339))
		} else {
			w.WriteHeader(http.StatusNotFound)
		}
	})
	s, once := open(t, "s3://mock"), false
	m.set(func(r *http.Request) fault {
		if r.Header.Get("X-Amz-Security-Token") == "t1" {
			return refuse(400, "ExpiredToken")
		}
		return nil
	})
	storetest.Create(t, s, "a")
	m.set(func(*http.Request) fault {
		if once {
			return nil
		}
		once = true
		return refuse(400, "ExpiredToken")
	})
	storetest.Create(t, s, "b")
}

func TestNoRefusalTurnsBatchDeletesOffForGood(t *testing.T) {
	m := startMock(t)
	s := open(t, "s3://mock")
	deleteAfter := func(refusal fault, wantBatches int) {
		t.Helper()
		m.set(func(*http.Request) (f fault) {
			f, refusal = refusal, nil
			return f
		})
		storetest.Must(t, s.Delete(t.Context(), "a", "b"))
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.batches != wantBatches {
			t.Fatalf("%d batches so far, want %d", m.batches, wantBatches)
		}
	}
	deleteAfter(refuse(400, "ExpiredToken"), 1)
	deleteAfter(refuse(400, "RequestTimeout"), 2)
	deleteAfter(refuse(400, "InvalidRequest"), 2)
	deleteAfter(nil, 2)
	s.(*bucket).batchRefused.Store(new(time.Now().Add(-oneByOneFor)))
	deleteAfter(nil, 3)
}

func TestAStoreThatLagsOrHidesAbsenceIsRefusedAtStart(t *testing.T) {
	read := func(r *http.Request) bool { return r.Method == http.MethodGet && !r.URL.Query().Has("list-type") }
	list := func(r *http.Request) bool { return r.URL.Query().Has("list-type") }
	remove := func(r *http.Request) bool { return r.Method == http.MethodDelete }
	for _, c := range []struct {
		on    func(*http.Request) bool
		fault fault
		kind  error
		text  string
	}{
		{read, refuse(403, "AccessDenied"), region.ErrDenied, "s3:ListBucket"},
		{read, answer(404, "not found"), region.ErrInvalid, "NoSuchKey"},
		{read, refuse(404, "NoSuchKey"), region.ErrInvalid, "a read missed"},
		{list, answer(200, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"), region.ErrInvalid, "a listing missed"},
		{remove, answer(204, ""), region.ErrInvalid, "not strongly consistent"},
	} {
		startMock(t).set(func(r *http.Request) fault {
			if c.on(r) {
				return c.fault
			}
			return nil
		})
		_, err := Open(t.Context(), "s3://mock")
		storetest.Is(t, err, c.kind, c.text)
	}
}
