package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

var (
	must, is, holds, lists, put = storetest.Must, storetest.Is, storetest.Holds, storetest.Lists, storetest.Create

	quiet = slog.New(slog.DiscardHandler)
	large = strings.Repeat("x", maxInlineBytes+1)
)

func server(t *testing.T) *fixture.PostgresServer {
	t.Parallel()
	return fixture.Postgres(t)
}

func open(t *testing.T, url string, bucket store.Store) *Store {
	t.Helper()
	s, err := Open(t.Context(), url, bucket, quiet)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func refusal(t *testing.T, url string, bucket store.Store) error {
	s, err := Open(t.Context(), url, bucket, quiet)
	if err == nil {
		return s.Close()
	}
	return err
}

// begin starts a call, and returns where its outcome will be.
func begin(call func() error) <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- call() }()
	return outcome
}

func beginCreate(t *testing.T, s *Store, name, data string) <-chan error {
	return begin(func() error { return s.Create(t.Context(), name, []byte(data)) })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for this: %s", what)
		}
	}
}

// hold runs statements in a transaction of somebody else's, which lasts until it is released.
func hold(t *testing.T, p *fixture.PostgresServer, statements string) (release func()) {
	conn := p.Connect()
	release = func() { _ = conn.Close(context.Background()) }
	t.Cleanup(release)
	_, err := conn.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; "+statements)
	must(t, err)
	return release
}

func number(t *testing.T, p *fixture.PostgresServer, query string) int {
	n, err := strconv.Atoi(p.SQL(query))
	must(t, err)
	return n
}

func TestItKeepsAStoresPromises(t *testing.T) {
	p := server(t)
	for name, bucket := range map[string]func() store.Store{
		"Alone":       func() store.Store { return nil },
		"WithABucket": func() store.Store { return store.NewMemory() },
	} {
		t.Run(name, func(t *testing.T) {
			storetest.KeepsPromises(t, func(t *testing.T) store.Store {
				p.SQL("DROP TABLE IF EXISTS rootmeta_store, rootmeta_counters, rootmeta_files, rootmeta_blobs")
				return open(t, p.URL(), bucket())
			})
		})
	}
}

// A watched context tells when a call has joined its queue, for only then is it waited on.
type watched struct {
	context.Context
	waiting chan struct{}
}

func (w watched) Done() <-chan struct{} {
	w.waiting <- struct{}{}
	return w.Context.Done()
}

func TestCallsThatWaitShareAStatementAndEachHasItsOwnOutcome(t *testing.T) {
	p := server(t)
	s := open(t, p.URL(), nil)
	put(t, s, "taken")
	release := hold(t, p, "LOCK rootmeta_files")
	first := beginCreate(t, s, "first", "")
	p.Await("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted")

	calls := []struct {
		name string
		want error
	}{
		{"w/z", nil}, {"taken", fs.ErrExist}, {"w/twice", nil}, {"w/twice", fs.ErrExist}, {"w/a", nil},
		{"w/\x00", region.ErrInvalid}, {strings.Repeat("long", 1000), region.ErrInvalid},
	}
	outcomes := make([]<-chan error, len(calls))
	for i, c := range calls {
		ctx := watched{t.Context(), make(chan struct{}, 2)}
		outcomes[i] = begin(func() error {
			defer ctx.Done()
			return s.Create(ctx, c.name, fmt.Append(nil, i))
		})
		<-ctx.waiting
	}
	release()
	must(t, <-first)
	for i, c := range calls {
		if err := <-outcomes[i]; !errors.Is(err, c.want) {
			t.Errorf("%.20q: got %v, want %v", c.name, err, c.want)
		}
	}
	holds(t, s, "w/twice", "2")
	holds(t, s, "taken", "taken")
	if n := number(t, p, "SELECT count(DISTINCT xmin::text) FROM rootmeta_files WHERE dir = 'w/'"); n != 1 {
		t.Errorf("they took %d commits", n)
	}
}

func TestProcessesThatStartTogetherMakeOneStore(t *testing.T) {
	p := server(t)
	var opened []<-chan error
	bucket := store.NewMemory()
	for range 6 {
		opened = append(opened, begin(func() error { return refusal(t, p.URL(), bucket) }))
	}
	for _, outcome := range opened {
		must(t, <-outcome)
	}
	if got := p.SQL("SELECT (SELECT count(*) FROM rootmeta_store), count(*) FROM rootmeta_counters HAVING count(*) = 0"); got != "1" {
		t.Errorf("there are %q stores, or counters are left", got)
	}
}

// pagesRead counts the pages of the store's tables that a new process touches for some work.
func pagesRead(t *testing.T, p *fixture.PostgresServer, work func(*Store)) int {
	count := func() int {
		p.Await("SELECT count(*) = 0 FROM pg_stat_activity WHERE usename = 'rootmeta'") // A session reports as it ends.
		return number(t, p, "SELECT coalesce(sum(heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit), 0) FROM pg_statio_user_tables")
	}
	before := count()
	s := open(t, p.URL(), nil)
	work(s)
	must(t, s.Close())
	return count() - before
}

func TestACallCostsNoMoreForOtherFiles(t *testing.T) {
	p := server(t)
	p.Set("autovacuum", "off")
	work := func(s *Store) {
		for range 10 {
			put(t, s, "shards/a/x", "shards/b/c/x")
			lists(t, s, "shards", "a/ b/")
			holds(t, s, "shards/a/x", "shards/a/x")
			must(t, s.Delete(t.Context(), "shards/a/x", "shards/b/c/x"))
		}
	}
	few := pagesRead(t, p, work)
	p.SQL(`INSERT INTO rootmeta_files SELECT 'shards/b/' || n % 1000 || '/', n, gen_random_uuid(), '' FROM generate_series(1, 30000) n`)
	if many := pagesRead(t, p, work); many > 2*few {
		t.Errorf("%d pages among few files, and %d among many", few, many)
	}
}

func TestSomebodysLongTransactionDoesNotMakeEachCommitDearer(t *testing.T) {
	p := server(t)
	must(t, refusal(t, p.URL(), nil))
	hold(t, p, "SELECT txid_current()")
	commits := func(n int) int {
		return pagesRead(t, p, func(s *Store) {
			for i := range n {
				put(t, s, fmt.Sprint(n, "/", i))
			}
		}) / n
	}
	if few, many := commits(50), commits(1000); many > 2*few {
		t.Errorf("a commit touches %d pages at first, and later %d", few, many)
	}
}

func TestTLSIsUsedAndChecksTheCertificate(t *testing.T) {
	p := server(t)
	const verified = "?sslmode=verify-full&sslrootcert="
	caFile, _ := fixture.Certificate(t)
	refused := func(url, cause string) {
		t.Helper()
		if err := refusal(t, url, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a refusal that says %q", err, cause)
		}
	}
	refused(p.URL()+verified+caFile, "server refused TLS")
	caFile = p.OfferTLS()
	refused(p.URL()+verified+"system", "unknown authority")
	refused(strings.Replace(p.URL(), "127.0.0.1", "localhost", 1)+verified+caFile, "not localhost")

	s := open(t, p.URL()+verified+caFile, nil)
	put(t, s, "before")
	p.Restart()
	put(t, s, "after")
	holds(t, s, "before", "before")
	if all := p.SQL("SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'rootmeta'"); all != "t" {
		t.Errorf("that every connection uses TLS is %q", all)
	}
}

func TestNoErrorHasThePassword(t *testing.T) {
	p := server(t)
	at, nowhere := p.Address(), fixture.FreeAddress(t)
	for _, url := range []string{
		"rootmeta:sesame@" + at + "/rootmeta", "rootmeta:sesame@" + nowhere + "/db", nowhere + "/db?password=sesame",
		"u:sesame/db", "u:sesame", "u:%sesame@" + at, "u:open/sesame@" + at, "u:1/sesame@" + at, "u:1?sesame@" + at, "u:1#sesame@" + at,
		"u:open@sesame@" + at, "u:open sesame@" + at, "u:sesame\n@" + at, "u:sesame@[" + at, "u:sesame@127.0.0.1:port", "u:sesame@127.0.0.1:99999",
		"u:sesame@" + at + "?sslmode=bad", at + "?sslmode=bad&password=sesame", at + "?sslmode=bad&password=`:sesame",
		at + "?sslmode=bad&sslpassword=sesame", "u:sesame@" + at + "?pool_max_conns=x", at + "?pool_max_conns=x&password=sesame",
		at + "/db password=sesame", at + "/db&password=sesame", at + "/db;password=sesame", at + "?sslmode=disable?password=sesame",
		at + "?password=`: sesame&sslmode=bad", at + "?sslmode=disable password=sesame",
	} {
		if err := refusal(t, "postgres://"+url, nil); err == nil || strings.Contains(err.Error(), "%se") || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q: %v", url, err)
		}
	}
	is(t, refusal(t, "postgres://rootmeta:wrong@"+at+"/rootmeta", nil), region.ErrDenied, "password")
	is(t, refusal(t, fixture.PostgresURL(at, "absent"), nil), region.ErrInvalid, "empty database")
	is(t, refusal(t, fixture.PostgresURL(nowhere, "db"), nil), region.ErrUnavailable, nowhere)
}
