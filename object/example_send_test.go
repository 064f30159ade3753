package object_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/server"
)

// serve starts a cluster in this process.
func serve(handlers ...object.Handler) (_ *client.Client, stop func()) {
	data, _ := os.MkdirTemp("", "example-")
	node, err := server.StartStandalone(context.Background(), server.Config{Handlers: handlers, Data: data, Listen: "127.0.0.1:0", Servers: 1})
	if err != nil {
		panic(err)
	}
	return node.Client(), func() {
		_ = node.Shutdown(context.Background())
		_ = os.RemoveAll(data)
	}
}

func ExampleMethod_Send() {
	type none = struct{}
	pay := object.NewMethod[string, none]("accounts", "pay")
	credit := object.NewMethod[int, int]("accounts", "credit")
	credited := object.NewMethod[object.Result[int, int], none]("accounts", "credited")
	news := make(chan string, 1)

	c, stop := serve(
		pay.Handle(func(_ context.Context, o *object.Object, to string) (none, error) {
			balance := object.Value[int](o, "balance")
			balance.Set(balance.Get() - 30)
			credit.Send(o, to, 30, object.Then(credited)) // The debit and the message are one write.
			return none{}, nil
		}),
		credit.Handle(func(_ context.Context, o *object.Object, amount int) (int, error) {
			balance := object.Value[int](o, "balance")
			balance.Set(balance.Get() + amount)
			return balance.Get(), nil
		}),
		credited.Handle(func(_ context.Context, o *object.Object, r object.Result[int, int]) (none, error) {
			news <- fmt.Sprintf("%s hears that %s has %d; error: %v", o.Key(), r.Key, r.Reply, r.Err)
			return none{}, nil
		}))
	defer stop()

	if _, err := pay.Call(context.Background(), c, "ann", "bob"); err != nil {
		panic(err)
	}
	fmt.Println(<-news)
	// Output: ann hears that bob has 30; error: <nil>
}

func ExampleNamed() {
	type none = struct{}
	snooze := object.NewMethod[time.Duration, none]("reminders", "snooze")
	remind := object.NewMethod[string, none]("reminders", "remind")
	news := make(chan string, 1)

	c, stop := serve(
		snooze.Handle(func(_ context.Context, o *object.Object, d time.Duration) (none, error) {
			remind.Send(o, o.Key(), d.String(), object.After(d), object.Named("next")) // It replaces the last.
			return none{}, nil
		}),
		remind.Handle(func(_ context.Context, o *object.Object, after string) (none, error) {
			news <- o.Key() + " is reminded after " + after
			return none{}, nil
		}))
	defer stop()

	for _, d := range []time.Duration{time.Hour, time.Millisecond} {
		if _, err := snooze.Call(context.Background(), c, "ann", d); err != nil {
			panic(err)
		}
	}
	fmt.Println(<-news)
	// Output: ann is reminded after 1ms
}

func ExampleTask() {
	type none = struct{}
	place := object.NewMethod[int, none]("orders", "place")
	charge := object.NewTask[int, string]("orders", "charge")
	charged := object.NewMethod[object.Result[int, string], none]("orders", "charged")
	news := make(chan string, 1)

	c, stop := serve(
		place.Handle(func(_ context.Context, o *object.Object, cents int) (none, error) {
			charge.Start(o, cents, object.Then(charged))
			return none{}, nil
		}),
		charge.Handle(func(_ context.Context, run object.Run, _ int) (string, error) {
			if run.Failures == 0 { // A real one would call the bank, with run.ID as the idempotency key.
				return "", errors.New("the bank does not answer")
			}
			return "receipt-1", nil
		}),
		charged.Handle(func(_ context.Context, o *object.Object, r object.Result[int, string]) (none, error) {
			news <- fmt.Sprintf("%s has paid %d: %s", o.Key(), r.Argument, r.Reply)
			return none{}, nil
		}))
	defer stop()

	if _, err := place.Call(context.Background(), c, "order-7", 250); err != nil {
		panic(err)
	}
	fmt.Println(<-news)
	// Output: order-7 has paid 250: receipt-1
}
