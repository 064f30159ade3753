package object_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
)

func TestARepeatIsKnownHoweverItIsSpeltOrNamed(t *testing.T) {
	runs := 0
	fake := objecttest.New(t, object.NewMethod[json.RawMessage, int]("t", "credit").Handle(func(context.Context, *object.Object, json.RawMessage) (int, error) {
		runs++
		return runs, nil
	}).Formerly("add"))
	call := func(name, argument, key string) (int, error) {
		return object.NewMethod[json.RawMessage, int]("t", name).Call(t.Context(), fake.Client(), "k", json.RawMessage(argument), object.IdempotencyKey(key))
	}
	for _, c := range [][2]string{
		{"add", `{"n":9007199254740993,"to":{"a":"é","b":1.5}}`},
		{"add", `{"to":{"b":15e-1,"a":"\u00e9"},"n":9007199254740993}`},
		{"credit", `{"n":9007199254740993,"to":{"a":"é","b":1.50}}`},
	} {
		if got, err := call(c[0], c[1], "once"); got != 1 || err != nil {
			t.Errorf("%s: got %d, %v", c, got, err)
		}
	}
	_, err := call("add", `{"n":9007199254740992,"to":{"a":"é","b":1.5}}`, "once")
	storetest.Is(t, err, region.ErrInvalid, "already used")
	_, err = call("add", `{}`, "")
	storetest.Is(t, err, region.ErrInvalid, "is empty")
}
