package savepoint

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/store/location"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

var (
	tell  = object.NewMethod[string, bool]("senders", "tell")
	hear  = object.NewMethod[string, bool]("receivers", "hear")
	heard = object.NewQuery[struct{}, string]("receivers", "heard")
)

// talking starts a cluster whose one receiver puts off its messages until it is open.
func talking(t *testing.T, open *atomic.Bool) *client.Client {
	text := func(o *object.Object) object.Entry[string] { return object.Value[string](o, "text") }
	handlers, err := method.NewSet([]object.Handler{
		tell.Handle(func(_ context.Context, o *object.Object, what string) (bool, error) {
			hear.Send(o, "r", what)
			return true, nil
		}),
		hear.Handle(func(_ context.Context, o *object.Object, what string) (bool, error) {
			if !open.Load() {
				return false, region.ErrUnavailable
			}
			text(o).Set(text(o).Get() + what)
			return true, nil
		}),
		heard.Handle(func(_ context.Context, o *object.Object, _ struct{}) (string, error) { return text(o).Get(), nil }),
	})
	must(t, err)
	n, err := node.StartStandalone(t.Context(), node.Config{Handlers: handlers, Data: t.TempDir(), Listen: "127.0.0.1:0", Servers: 1})
	must(t, err)
	t.Cleanup(n.Crash)
	c, err := client.Dial(t.Context(), n.Address())
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func save(t *testing.T, c *client.Client, dir string, names ...string) *Savepoint {
	contents, err := Select(t.Context(), c, names)
	must(t, err)
	contents.Consistent = true
	to, err := location.Open(t.Context(), dir)
	must(t, err)
	_, err = Create(t.Context(), c, contents, to, nil)
	must(t, err)
	s, err := Open(t.Context(), dir)
	must(t, err)
	return s
}

func pending(t *testing.T, c *client.Client) (all []method.Posted) {
	for row, err := range c.Session().Table("senders").Scan(t.Context(), session.Scan{Show: wire.ScanRequest_SHOW_MESSAGES}) {
		must(t, err)
		m, err := method.DecodeRow(row)
		must(t, err)
		all = append(all, m)
	}
	return all
}

// deliver has the receiver take a message, and tells its sender nothing.
func deliver(t *testing.T, c *client.Client, from *wire.Sender, m method.Posted) {
	request := method.Delivery(from, []method.Posted{m})
	for taken := false; !taken; {
		must(t, c.Session().Table("receivers").Deliver(t.Context(), "r", func(ctx context.Context, r region.Route, owner wire.ObjectsClient) error {
			request.Target = rpc.Target(r, "r")
			response, err := owner.Deliver(ctx, request)
			taken, request.Ticket = response.GetTaken() == 1, response.GetTicket()
			return err
		}))
	}
}

func TestAWholeRestoreDeliversEachMessageOnce(t *testing.T) {
	var open atomic.Bool
	c, earlier, later := talking(t, &open), t.TempDir(), t.TempDir()
	for _, what := range []string{"1", "2"} {
		_, err := tell.Call(t.Context(), c, "a", what)
		must(t, err)
	}
	// The savepoint is put together as of an instant when the first message has been taken and not acknowledged.
	first, senders := pending(t, c)[0], save(t, c, earlier, "senders").Tables[0]
	must(t, c.Admin().DropTable(t.Context(), "senders"))
	open.Store(true)
	deliver(t, c, &wire.Sender{Table: "senders", Uid: senders.UID, Key: []byte("a"), Calls: "receivers"}, first)
	// Another sender has left a mark and no row, so no saved version says how high its numbers went.
	first.Number, first.Argument = first.Number+1000, []byte(`"x"`)
	deliver(t, c, &wire.Sender{Table: "senders", Uid: senders.UID, Key: []byte("b"), Calls: "receivers"}, first)
	s := save(t, c, later)
	s.Tables = append(s.Tables, senders)
	must(t, os.Rename(filepath.Join(earlier, senders.Dir()), filepath.Join(later, senders.Dir())))

	c = talking(t, &open)
	plan, err := Prepare(t.Context(), c, s, Options{}, nil)
	must(t, err)
	must(t, plan.Restore(t.Context(), nil))
	expect := func(want string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for len(pending(t, c)) > 0 {
			must(t, wait.Sleep(ctx, 10*time.Millisecond))
		}
		if got, err := heard.Call(ctx, c, "r", struct{}{}); got != want {
			t.Errorf("the receiver has heard %q, %v; want %q", got, err, want)
		}
	}
	expect("1x2")
	_, err = tell.Call(t.Context(), c, "b", "3")
	must(t, err)
	expect("1x23")
}

func TestMessagesAreHeldUnlessTheirReceiversAreRestoredWithThem(t *testing.T) {
	var open atomic.Bool
	from, to := talking(t, &open), talking(t, &open)
	_, err := tell.Call(t.Context(), from, "a", "1")
	must(t, err)
	whole := save(t, from, t.TempDir())
	changed := func(change func(*Metadata)) *Savepoint {
		m := *whole.Metadata
		change(&m)
		return &Savepoint{&m, whole.files}
	}
	for name, c := range map[string]struct {
		saved *Savepoint
		held  uint64
	}{
		"every table":      {whole, 0},
		"both, by name":    {save(t, from, t.TempDir(), "senders", "receivers"), 0},
		"just the senders": {save(t, from, t.TempDir(), "senders"), 1},
		"with an omission": {changed(func(m *Metadata) { m.Omitted = []Omission{{"other", "it is damaged"}} }), 1},
		"before the receivers were made": {changed(func(m *Metadata) {
			m.Tables = slices.DeleteFunc(slices.Clone(m.Tables), func(t Table) bool { return t.Name == "receivers" })
		}), 1},
	} {
		plan, err := Prepare(t.Context(), to, c.saved, Options{}, nil)
		must(t, err)
		if held := plan.Tables[len(plan.Tables)-1].Held; held != c.held {
			t.Errorf("%s: %d messages are held, want %d", name, held, c.held)
		}
	}
}
