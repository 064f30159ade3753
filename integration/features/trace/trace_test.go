package trace_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/clustertest"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/proxy"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

const someParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

var (
	someTrace, _ = trace.TraceIDFromHex(someParent[3:35])

	order   = object.NewMethod[string, string]("shop", "order")
	pack    = object.NewMethod[string, string]("shop", "pack")
	remind  = object.NewMethod[string, string]("shop", "remind")
	charge  = object.NewTask[string, string]("shop", "charge")
	charged = object.NewMethod[object.Result[string, string], string]("shop", "charged")
	gather  = object.NewMethod[string, string]("shop", "gather")
	note    = object.NewMethod[string, string]("shop", "note")
	look    = object.NewQuery[string, string]("shop", "look")
)

// A run is what a method was told.
type run struct {
	id     string
	caller object.Caller
}

// A shop's order sends a message, which sets a timer, which starts a task. The message and the timer fail at first.
type shop struct {
	mu   sync.Mutex
	runs map[string][]run // by method
	// gathering holds each run of gather until all have come, and noting the runs of note.
	gathering, noting sync.WaitGroup
}

func newShop() *shop { return &shop{runs: map[string][]run{}} }

func (s *shop) ran(name string, o *object.Object) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs[name] = append(s.runs[name], run{o.CallID(), o.Caller()})
	return len(s.runs[name]) == 1
}

func (s *shop) runsOf(name string) []run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.runs[name])
}

func (s *shop) handlers() []object.Handler {
	return []object.Handler{
		order.Handle(func(ctx context.Context, o *object.Object, in string) (string, error) {
			_, span := otel.Tracer("shop").Start(ctx, "own")
			defer span.End()
			s.ran("order", o)
			pack.Send(o, private+"-store", in)
			return in, nil
		}),
		pack.Handle(func(_ context.Context, o *object.Object, in string) (string, error) {
			if s.ran("pack", o) {
				return "", region.Errorf(region.ErrUnavailable, private)
			}
			remind.Send(o, o.Key(), in, object.After(time.Millisecond))
			return in, nil
		}),
		remind.Handle(func(_ context.Context, o *object.Object, in string) (string, error) {
			if s.ran("remind", o) {
				return "", region.Errorf(region.ErrUnavailable, private)
			}
			charge.Start(o, in, object.Then(charged))
			return in, nil
		}),
		charge.Handle(func(_ context.Context, _ object.Run, in string) (string, error) { return in, nil }),
		charged.Handle(func(_ context.Context, o *object.Object, _ object.Result[string, string]) (string, error) {
			o.SetAlarm(o.Now())
			return "", nil
		}),
		object.OnAlarm("shop", func(context.Context, *object.Object) error { return nil }),
		gather.Handle(func(_ context.Context, o *object.Object, _ string) (string, error) {
			s.gathering.Done()
			s.gathering.Wait()
			note.Send(o, private, "")
			return "", nil
		}),
		note.Handle(func(context.Context, *object.Object, string) (string, error) {
			s.noting.Wait()
			return "", nil
		}),
		look.Handle(func(context.Context, *object.Object, string) (string, error) { return private, nil }),
	}
}

func (s *shop) start(t *testing.T, config node.Config) (cluster *harness.Cluster) {
	var err error
	config.Handlers, err = method.NewSet(s.handlers())
	must(t, err)
	return harness.Standalone(t, config)
}

// traced runs f in a trace of its own.
func traced(t *testing.T, f func(context.Context) error) trace.TraceID {
	ctx, span := otel.Tracer("test").Start(t.Context(), "test")
	defer span.End()
	if err := f(ctx); err != nil {
		t.Error(err)
	}
	return span.SpanContext().TraceID()
}

func send(t *testing.T, url, token string) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(`"`+private+`"`))
	must(t, err)
	request.Header = http.Header{"Traceparent": {someParent}, "Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	answer, err := http.DefaultClient.Do(request)
	must(t, err)
	if must(t, answer.Body.Close()); answer.StatusCode != http.StatusOK {
		t.Fatal(answer.Status)
	}
}

func TestOneTraceFollowsARequest(t *testing.T) {
	c, s := collect(t), newShop()
	cluster := s.start(t, node.Config{Servers: 2, API: "127.0.0.1:0", Credentials: rpc.Credentials{Token: "the secret of this test"}})
	admin := cluster.Admin()
	token, err := admin.CreateUser(t.Context(), "ann")
	must(t, err)
	_, err = admin.Grant(t.Context(), "ann", client.Grant{Right: "write", Scope: "shop"})
	must(t, err)

	id := traced(t, func(ctx context.Context) error {
		_, err := order.Call(ctx, cluster.As(token), private, private)
		return err
	})
	const call = "Objects/Call > Objects/Call > "
	c.await(id, "test > call an object of shop > ask coordinator", "ask -ROOT- > Index/Lookup > Index/Lookup", "ask .META.",
		call+"turn", call+"commit", call+"method order > own", "method order > deliver to shop > commit", "method order > method pack",
		"method pack > turn", "method pack > commit", "method pack > method remind", "method remind > method (task) charge",
		"method remind > method charged")
	for name, from := range map[string]string{"pack": private, "remind": private + "-store"} {
		runs := s.runsOf(name)
		if len(runs) < 2 || runs[0] != runs[1] || runs[0].id == "" || runs[0].caller != (object.Caller{Table: "shop", Key: from}) {
			t.Errorf("the runs of %s were told %+v", name, runs)
		}
	}

	send(t, "http://"+cluster.Node.APIAddress()+"/v1/call?table=shop&method=order&key="+private, token)
	c.await(someTrace, "POST /v1/call > Gateway/Call > Gateway/Call > call an object of shop > "+call+"method order", "method charged")
	orders, packs := s.runsOf("order"), s.runsOf("pack")
	if ann := (object.Caller{User: "ann"}); orders[0].caller != ann || orders[1].caller != ann || orders[0].id == orders[1].id || packs[0].id == packs[2].id {
		t.Errorf("the orders were told %+v, and their messages %+v", orders, packs)
	}
	harness.Eventually(t, "the alarm's span", func() bool {
		c.await(id, "test")
		return c.count("method (alarm)") > 0
	})

	must(t, admin.CreateTable(t.Context(), "rows", client.TableSpec{}))
	rows := cluster.Table("rows")
	_, err = rows.Locate(t.Context(), private)
	must(t, err)
	_, err = cluster.Dial().Admin().Split(t.Context(), "rows", private)
	must(t, err)
	id = traced(t, func(ctx context.Context) error {
		_, err := rows.Put(ctx, private, map[string]string{private: private})
		return err
	})
	c.await(id, "write to rows > Rows/Write", "write to rows > retry > Rows/Write > Rows/Write > commit")
}

func TestCallsAndMessagesThatTravelTogetherKeepTheirOwnTraces(t *testing.T) {
	const callers = 8
	c, s := collect(t), newShop()
	cluster := s.start(t, node.Config{Servers: 1})
	ids := make([]trace.TraceID, 2*callers)
	call := func(i int, key string) {
		ids[i] = traced(t, func(ctx context.Context) error {
			_, err := gather.Call(ctx, cluster.Client, key, "")
			return err
		})
	}
	s.noting.Add(1)
	s.gathering.Add(callers)
	var calls sync.WaitGroup
	for i := range callers {
		calls.Go(func() { call(i, fmt.Sprint(private, i)) })
	}
	calls.Wait()
	for i := range callers { // These messages queue behind the sender's first, and then share a delivery.
		s.gathering.Add(1)
		call(callers+i, private+"0")
	}
	s.noting.Done()
	shared := false
	for _, id := range ids {
		c.await(id, "Objects/Call > method gather > method note", "Objects/Call > commit")
		harness.Eventually(t, "one commit for the call, and one for its message", func() bool {
			c.await(id, "test")
			return len(slices.DeleteFunc(c.paths(id), func(path string) bool { return !strings.HasSuffix(path, "commit") })) >= 2
		})
		shared = shared || slices.ContainsFunc(c.paths(id), func(path string) bool { return strings.HasSuffix(path, "method gather > commit") })
	}
	if c.count("in a batch") == 0 || !shared {
		t.Errorf("%d calls were batched; messages shared a commit: %v", c.count("in a batch"), shared)
	}
}

type idle struct{}

func (idle) Open(context.Context, regionserver.Assignment) error { return nil }
func (idle) Close(context.Context, regionserver.Release) error   { return nil }

func TestTheProxyPassesATraceOn(t *testing.T) {
	var parent atomic.Pointer[string]
	owner := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { parent.Store(new(r.Header.Get("Traceparent"))) }))
	defer owner.Close()
	cluster := clustertest.Start(t, clustertest.Config{Servers: 1})
	must(t, cluster.Client().Admin().CreateTable(t.Context(), "rooms", client.TableSpec{Group: "rooms"}))
	address, _ := owner.Listener.Addr().(*net.TCPAddr)
	_, err := cluster.Join(regionserver.Config{Group: "rooms", Endpoint: address.String()}, idle{})
	must(t, err)
	handler := proxy.New(proxy.Config{Client: cluster.Client(), Table: "rooms", KeyParam: "key", Log: slog.New(slog.DiscardHandler)})
	defer handler.Close()
	front := httptest.NewServer(handler)
	defer front.Close()
	url := front.URL + "/" + private + "?key=" + private

	if send(t, url, private); *parent.Load() != someParent {
		t.Errorf("with tracing off, the owner got %s", *parent.Load())
	}
	c := collect(t)
	if send(t, url, private); *parent.Load() == someParent || !strings.Contains(*parent.Load(), someTrace.String()) {
		t.Errorf("with tracing on, the owner got %s", *parent.Load())
	}
	c.await(someTrace, "proxy rooms > forward")
}
