package object_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

func Example() {
	errOverdrawn := &object.Error{Code: "overdrawn", Kind: region.ErrConflict}
	add := object.NewMethod[int, int]("accounts", "add")
	handler := add.Handle(func(_ context.Context, o *object.Object, amount int) (int, error) {
		balance := object.Value[int](o, "balance")
		if balance.Set(balance.Get() + amount); balance.Get() < 0 {
			return 0, fmt.Errorf("account %s: %w", o.Key(), errOverdrawn) // The write above is not made.
		}
		return balance.Get(), nil
	})

	ctx := context.Background()
	data, _ := os.MkdirTemp("", "accounts-")
	defer func() { _ = os.RemoveAll(data) }()
	node, err := server.StartStandalone(ctx, server.Config{Handlers: []object.Handler{handler}, Data: data, Listen: "127.0.0.1:0", Servers: 1})
	if err != nil {
		panic(err)
	}
	defer func() { _ = node.Shutdown(ctx) }()
	c := node.Client()

	fmt.Println(add.Call(ctx, c, "a-1", 50, object.IdempotencyKey("deposit-7")))
	fmt.Println(add.Call(ctx, c, "a-1", 50, object.IdempotencyKey("deposit-7")))
	_, err = add.Call(ctx, c, "a-1", -80)
	fmt.Println(err, errors.Is(err, errOverdrawn), errors.Is(err, region.ErrConflict))
	fmt.Println(add.Call(ctx, c, "a-2", 5))
	for reply, err := range add.CallRange(ctx, c, region.Prefix("a-"), 1) {
		fmt.Println(reply.Key, reply.Value, err)
	}
	// Output:
	// 50 <nil>
	// 50 <nil>
	// account a-1: overdrawn true true
	// 5 <nil>
	// a-1 51 <nil>
	// a-2 6 <nil>
}
