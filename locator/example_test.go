package locator_test

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/locator"
)

func Example() {
	source := newIndex() // a Source over rows in memory
	source.cut("orders", "g", "p")
	orders := locator.New(source, 0).Table("orders")

	ctx := locator.Trace(context.Background(), func(hop locator.Hop) { fmt.Println("asked", hop.Asked) })
	for _, key := range []string{"kiwi", "lime"} {
		route, err := orders.Locate(ctx, key)
		fmt.Println(key, route.Range, err)
	}
	// Output:
	// asked coordinator
	// asked -ROOT-
	// asked .META.
	// kiwi {g p} <nil>
	// lime {g p} <nil>
}
