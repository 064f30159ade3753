package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/relay"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// A link is a way to the database that can fail.
type link struct {
	url             string
	loseReply, hung atomic.Bool
	held            atomic.Int64 // how often something has hung
}

type linkListener struct {
	net.Listener
	link *link
}

func (l linkListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return linkConn{conn, l.link}, err
}

type linkConn struct {
	net.Conn
	link *link
}

// Write passes on what the server has sent. A statement that is prepared has one reply, which follows its commit.
func (c linkConn) Write(data []byte) (int, error) {
	const bindComplete = '2'
	if len(data) > 0 && data[0] == bindComplete && c.link.loseReply.CompareAndSwap(true, false) {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(data)
}

func linkTo(t *testing.T, p *fixture.PostgresServer) *link {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	l := &link{url: fixture.PostgresURL(listener.Addr().String(), "rootmeta")}
	relay.Start(t, linkListener{listener, l}, p.Address(), func(net.Conn) relay.Gate {
		return func(ctx context.Context) {
			if l.hung.Load() {
				l.held.Add(1)
				<-ctx.Done()
			}
		}
	})
	return l
}

func TestALostReplyIsSettled(t *testing.T) {
	l := linkTo(t, server(t))
	s := open(t, l.url, nil)
	for _, want := range []error{nil, fs.ErrExist} {
		l.loseReply.Store(true)
		if err := s.Create(t.Context(), "a", []byte("a")); !errors.Is(err, want) || l.loseReply.Load() {
			t.Fatalf("got %v, want %v after a lost reply", err, want)
		}
	}
	l.loseReply.Store(true)
	holds(t, s, "a", "a")
	l.loseReply.Store(true)
	must(t, s.Delete(t.Context(), "a"))
	l.loseReply.Store(true)
	lists(t, s, "", "")
}

func TestAnAttemptThatArrivesAfterALaterOneDoesNothing(t *testing.T) {
	s := open(t, server(t).URL(), nil)
	late := []any{s.id, s.life, s.process, createLane, 0, 1, s.counters(), []string{""}, []string{"a"}, []nonce{newNonce()}, [][]byte{{}}}
	s.creates.next++
	put(t, s, "a")
	must(t, s.Delete(t.Context(), "a"))
	_, err := s.query(t.Context(), createSQL, nil, late...)
	must(t, err)
	lists(t, s, "", "")
}

func TestCloseDoesNotWaitForADatabaseThatHangs(t *testing.T) {
	l := linkTo(t, server(t))
	s := open(t, l.url, nil)
	put(t, s, "a")
	l.hung.Store(true)
	calls := []<-chan error{beginCreate(t, s, "small", ""), beginCreate(t, s, "large", large)}
	eventually(t, "both calls hang", func() bool { return l.held.Load() >= 2 })
	began := time.Now()
	must(t, s.Close())
	for _, outcome := range calls {
		is(t, <-outcome, errClosed)
	}
	if took := time.Since(began); took > 10*closeTimeout {
		t.Errorf("it took %v", took)
	}
}

// writers create files, some of them large, and remember which were acknowledged.
type writers struct {
	t       *testing.T
	group   errgroup.Group
	stopped atomic.Bool
	mu      sync.Mutex
	names   []string
}

func write(t *testing.T, stores ...*Store) *writers {
	w := &writers{t: t}
	for i := range 8 {
		data := []byte(large[:i/7*len(large)])
		w.group.Go(func() error {
			for n := 0; !w.stopped.Load(); n++ {
				name := fmt.Sprint(i, ".", n)
				if err := stores[i%len(stores)].Create(t.Context(), name, data); err != nil {
					w.stopped.Store(true)
					return err
				}
				w.mu.Lock()
				w.names = append(w.names, name)
				w.mu.Unlock()
			}
			return nil
		})
	}
	return w.progress()
}

func (w *writers) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.names)
}

func (w *writers) progress() *writers {
	want := w.count() + 50
	eventually(w.t, "more writes", func() bool { return w.count() >= want || w.stopped.Load() })
	return w
}

// lostNothing stops the writers, and sees that none has failed and that a store has just their files.
func (w *writers) lostNothing(s *Store) {
	w.stopped.Store(true)
	must(w.t, w.group.Wait())
	found, err := s.List(w.t.Context(), "")
	must(w.t, err)
	if slices.Sort(w.names); !slices.Equal(found, w.names) {
		w.t.Fatalf("%d files were acknowledged, and there are %d", len(w.names), len(found))
	}
}

func TestARestartIsAPauseEvenIfCommitsAreAsynchronousByDefault(t *testing.T) {
	p := server(t)
	p.SQL("ALTER DATABASE rootmeta SET synchronous_commit = off")
	s := open(t, p.URL(), nil)
	w := write(t, s)
	for range 2 {
		p.Restart()
		w.progress()
	}
	w.lostNothing(s)
}

func TestACommitIsSynchronousAndNoWeakerThanTheDefault(t *testing.T) {
	p := server(t)
	for level, want := range map[string]string{"off": "on", "local": "on", "remote_write": "on", "remote_apply": "remote_apply"} {
		s, got := open(t, p.URL()+"?synchronous_commit="+level, nil), ""
		scan := func(rows pgx.Rows) error { return rows.Scan(&got) }
		must(t, s.chore(t.Context(), advanceSQL+` SELECT current_setting('synchronous_commit') FROM advanced`, scan))
		if got != want {
			t.Errorf("with a default of %s, a commit is %s", level, got)
		}
	}
}

func TestADatabaseThatDoesNotSyncIsRefused(t *testing.T) {
	p := server(t)
	s := open(t, p.URL(), nil)
	p.Set("fsync", "off")
	is(t, refusal(t, p.URL(), nil), region.ErrInvalid, "fsync off")

	outcome := beginCreate(t, s, "a", "")
	eventually(t, "a refusal", func() bool { return s.trouble.Load() != nil || len(outcome) > 0 })
	if p.SQL("SELECT count(*) FROM rootmeta_files") != "0" {
		t.Fatal("a live connection has written")
	}
	if why := *s.trouble.Load(); !strings.Contains(why.Error(), "fsync off") {
		t.Errorf("it waits because %v", why)
	}
	p.Set("fsync", "on")
	must(t, <-outcome)
}

func TestAWaitForTheStandbyThatIsCancelledIsNoSuccess(t *testing.T) {
	p := server(t)
	s := open(t, p.URL()+"?client_min_messages=error", nil)
	other := open(t, p.URL(), nil)
	p.Standby(true).Crash()
	outcome := beginCreate(t, s, "a", "")
	p.Await("SELECT count(pg_cancel_backend(pid)) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
	p.Await("SELECT count(*) = 1 FROM rootmeta_files")
	eventually(t, "an answer from the database", func() bool { return s.trouble.Load() != nil || len(outcome) > 0 })

	// Nor may anybody else be told of the file, which only the primary has.
	loser := beginCreate(t, other, "a", "")
	reader := begin(func() error {
		_, err := other.Get(t.Context(), "a")
		return err
	})
	eventually(t, "three calls that wait", func() bool {
		if len(outcome)+len(loser)+len(reader) > 0 {
			t.Fatal("a call has returned")
		}
		return number(t, p, "SELECT count(*) FROM pg_stat_activity WHERE wait_event IN ('SyncRep', 'transactionid')") >= 3
	})
	p.Set("synchronous_standby_names", "")
	must(t, errors.Join(<-outcome, <-reader))
	is(t, <-loser, fs.ErrExist)
}

func TestThePromotionOfASynchronousStandbyLosesNothing(t *testing.T) {
	p := server(t)
	standby := p.Standby(true)
	is(t, refusal(t, standby.URL(), nil), region.ErrUnavailable, "is a standby")
	a, b := open(t, p.URL(standby), nil), open(t, standby.URL(p), nil)
	w := write(t, a, b)
	p.Crash()
	standby.Promote()
	w.progress().lostNothing(a)
}

func TestADeposedPrimaryAnswersNothingAndStopsNobody(t *testing.T) {
	p := server(t)
	standby := p.Standby(true)
	standby.Set("synchronous_standby_names", "")
	stranded, s := open(t, p.URL(), nil), open(t, p.URL(standby), nil)
	put(t, s, "old")
	standby.Promote()

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	calls := []<-chan error{
		begin(func() error { return stranded.Create(ctx, "stray", nil) }),
		begin(func() error { return stranded.Delete(ctx, "old") }),
		begin(func() error { _, err := stranded.Get(ctx, "old"); return err }),
		begin(func() error { _, err := stranded.List(ctx, ""); return err }),
	}
	newcomer := begin(func() error { return refusal(t, p.URL(standby), nil) })
	put(t, s, "new") // The old primary is the first of its hosts.
	must(t, <-newcomer)

	// Back on the old primary, the process finds its counters behind.
	s.shunned.Store(nil)
	s.pool.Reset()
	lists(t, s, "", "new old")
	p.Await("SELECT life > 1 FROM rootmeta_store") // There alone.
	must(t, s.Stopped().Err())
	cancel()
	for _, outcome := range calls {
		is(t, <-outcome, context.Canceled)
	}
}

func TestThePromotionOfAStandbyThatLagsStopsEveryProcess(t *testing.T) {
	p := server(t)
	must(t, refusal(t, p.URL(), nil))
	standby := p.Standby(false)
	loser, bystander := open(t, p.URL(standby), nil), open(t, p.URL(standby), nil)
	put(t, bystander, "kept")
	standby.Await("SELECT count(*) = 1 FROM rootmeta_files")
	standby.Detach()
	put(t, loser, "lost")
	p.Crash()
	standby.Promote()

	holds(t, bystander, "kept", "kept") // Only one who was party to a loss can see it.
	_, err := loser.Get(t.Context(), "lost")
	is(t, err, store.ErrRewound, "--repair")
	is(t, bystander.Create(t.Context(), "late", nil), store.ErrRewound)
	for _, s := range []*Store{loser, bystander} {
		is(t, context.Cause(s.Stopped()), store.ErrRewound)
	}
	newcomer := open(t, standby.URL(), nil)
	is(t, store.CheckRewound(t.Context(), newcomer), region.ErrDamaged)
	lists(t, newcomer, "", "kept "+store.Rewound)
}

func TestEachRewindIsNoticedOnceAndEndsEveryEarlierProcess(t *testing.T) {
	p := server(t)
	sleeper := open(t, p.URL(), nil)
	for _, restore := range []func(){p.Backup(), p.Backup()} { // The second loses the notice of the first too.
		s := open(t, p.URL(), nil)
		restore()
		is(t, s.Create(t.Context(), "a", nil), store.ErrRewound)
		repairer := open(t, p.URL(), nil)
		lists(t, repairer, "", store.Rewound)
		must(t, repairer.Delete(t.Context(), store.Rewound))
	}
	is(t, sleeper.Create(t.Context(), "a", nil), store.ErrRewound)
	lists(t, open(t, p.URL(), nil), "", "")
}

func TestADatabaseThatIsReadOnlyIsRefusedAndPassedOver(t *testing.T) {
	p, next := server(t), fixture.Postgres(t)
	p.Set("default_transaction_read_only", "on") // As the old primary is after a planned switch.
	is(t, refusal(t, p.URL(), nil), region.ErrUnavailable, "is refused", "default_transaction_read_only")
	put(t, open(t, p.URL(next), nil), "a")
}

func TestTheDatabasesLimitsOnTimeDoNotApply(t *testing.T) {
	p := server(t)
	const limits = "FROM pg_settings WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout')"
	p.SQL(p.SQL("SELECT string_agg(format('ALTER ROLE rootmeta SET %s = ''1h''', name), ';') " + limits))
	var left []string
	scan := func(rows pgx.Rows) error { return rows.Scan(&left) }
	_, err := open(t, p.URL(), nil).query(t.Context(), "SELECT array_agg(name) "+limits+" AND setting <> '0'", scan)
	if must(t, err); len(left) > 0 {
		t.Errorf("a slow statement would fail at every attempt, because of %v", left)
	}
}

func TestAPoolerThatLosesPreparedStatementsIsNamed(t *testing.T) {
	p := server(t)
	s := open(t, p.URL(), nil)
	for _, sql := range []string{"PREPARE a AS SELECT; PREPARE a AS SELECT", "EXECUTE b"} {
		_, err := s.pool.Exec(t.Context(), sql)
		is(t, s.explain(err), region.ErrInvalid, "pooler", unprepared)
		err = oneLine(err) // A node that has got past its start logs this.
		is(t, err, err, "pooler", unprepared)
	}
	s = open(t, p.URL()+"?"+unprepared, nil)
	must(t, s.Create(t.Context(), "d/a", []byte(large)))
	holds(t, s, "d/a", large)
	lists(t, s, "d", "a")
	var prepared int
	scan := func(rows pgx.Rows) error { return rows.Scan(&prepared) }
	if must(t, s.chore(t.Context(), advanceSQL+" SELECT count(*) FROM advanced, pg_prepared_statements", scan)); prepared > 0 {
		t.Errorf("%d statements are prepared", prepared)
	}
}
