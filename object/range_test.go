package object_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
)

func TestARangeSendsEveryObjectTheArgumentAsItWasGiven(t *testing.T) {
	const objects = 100 // more than are called at once
	echo := object.NewMethod[[]int, int]("t", "echo")
	fake := objecttest.New(t, echo.Handle(func(_ context.Context, o *object.Object, argument []int) (int, error) {
		o.Set("entry", nil)
		return argument[0], nil
	}))
	argument := []int{1}
	for i := range objects {
		_, err := echo.Call(t.Context(), fake.Client(), fmt.Sprint(i), argument)
		storetest.Must(t, err)
	}
	sum := 0
	for reply, err := range echo.CallRange(t.Context(), fake.Client(), region.Range{}, argument) {
		storetest.Must(t, err)
		sum += reply.Value
		argument[0] = 0
	}
	if sum != objects {
		t.Errorf("%d of %d objects got the argument", sum, objects)
	}

	refusals := 0
	for _, err := range echo.CallRange(t.Context(), fake.Client(), region.Range{}, argument, object.IdempotencyKey("")) {
		storetest.Is(t, err, region.ErrInvalid, "is empty")
		refusals++
	}
	if refusals != 1 {
		t.Errorf("a call that no object could take was refused %d times", refusals)
	}
}
