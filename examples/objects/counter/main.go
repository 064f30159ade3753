// Counter keeps a durable number for each key.
//
//	go run . standalone
//	rootmeta call counter pears add 2
package main

import (
	"context"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/server"
)

var (
	Add = object.NewMethod[int64, int64]("counter", "add")
	Get = object.NewQuery[struct{}, int64]("counter", "get")
)

func add(_ context.Context, o *object.Object, n int64) (int64, error) {
	count := object.Value[int64](o, "count")
	total := count.Get() + n
	count.Set(total)
	return total, nil
}

func get(_ context.Context, o *object.Object, _ struct{}) (int64, error) {
	return object.Value[int64](o, "count").Get(), nil
}

func main() { server.Main(Add.Handle(add), Get.Handle(get)) }
