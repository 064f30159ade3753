package object_test

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
)

type (
	basket  struct{ items []string }
	account struct{ N int }
	bank    struct {
		Main   account            `json:",omitzero"`
		Spare  *account           `json:",omitempty"`
		ByName map[string]account `json:",omitempty"`
		List   []account          `json:",omitempty"`
	}
	// decoder reads itself, so nothing shows which fields it knows.
	decoder struct{ N int }
	state   = map[string]string
)

func (d *decoder) UnmarshalJSON(data []byte) error {
	var stored struct{ N, Older int }
	err := json.Unmarshal(data, &stored)
	d.N = stored.N + stored.Older
	return err
}

func TestAProgramWhoseTypesWouldLoseValuesDoesNotStart(t *testing.T) {
	_, err := method.NewSet([]object.Handler{object.NewMethod[basket, int]("t", "in").Handle(nil)})
	storetest.Is(t, err, region.ErrInvalid, "method in of t", "basket", "items")
	_, err = method.NewSet([]object.Handler{object.NewMethod[int, basket]("t", "out").Handle(nil)})
	storetest.Is(t, err, region.ErrInvalid, "method out of t", "basket", "items")
}

func TestACallerWhoseTypesWouldLoseValuesSendsNothing(t *testing.T) {
	_, err := object.NewMethod[basket, int]("t", "m").Call(t.Context(), nil, "k", basket{items: nil})
	storetest.Is(t, err, region.ErrInvalid, "basket", "items")
	_, err = object.NewMethod[int, basket]("t", "m").Call(t.Context(), nil, "k", 1)
	storetest.Is(t, err, region.ErrInvalid, "basket", "items")
}

// edit returns old code that reads the entry "a", changes it, and sets it again.
func edit[T any](change func(*T)) func(*object.Object) {
	return func(o *object.Object) {
		value := object.Value[T](o, "a").Get()
		change(&value)
		object.Value[T](o, "a").Set(value)
	}
}

func TestOldCodeKeepsWhatNewCodeStored(t *testing.T) {
	at := object.Value[account]
	one, two := state{"a": `{"N":1,"X":9007199254740993}`}, state{"a": `{"N":1,"X":"a"}`, "b": `{"N":2,"X":"b"}`}
	list := state{"a": `{"List":[{"N":1,"X":1},{"N":2,"X":2}]}`}
	byName := state{"a": `{"ByName":{"p":{"N":1,"X":1},"q":{"N":2,"X":2}}}`}
	for name, c := range map[string]struct {
		before state
		old    func(*object.Object)
		after  state
		fails  string
	}{
		"changed": {before: one, old: edit(func(a *account) { a.N++ }), after: state{"a": `{"N":2,"X":9007199254740993}`}},
		"not read": {before: two, old: func(o *object.Object) { at(o, "a").Set(account{5}); at(o, "b").Set(account{5}) },
			after: state{"a": `{"N":5,"X":"a"}`, "b": `{"N":5,"X":"b"}`}},
		"in a loop": {before: two, after: state{"a": `{"N":0,"X":"a"}`, "b": `{"N":1,"X":"b"}`}, old: func(o *object.Object) {
			all := object.Map[account](o, "")
			for key, a := range all.Ascend(region.Range{}) {
				all.At(key).Set(account{a.N - 1})
			}
		}},
		"two at once": {before: two, after: state{"a": `{"N":7,"X":"a"}`, "b": `{"N":7,"X":"b"}`}, old: func(o *object.Object) {
			a, b := at(o, "a").Get(), at(o, "b").Get()
			at(o, "a").Set(account{a.N + 6})
			at(o, "b").Set(account{b.N + 5})
		}},
		"moved": {before: one, after: state{"b": one["a"]}, old: func(o *object.Object) {
			a := at(o, "a").Get()
			at(o, "a").Delete()
			at(o, "b").Set(a)
		}},
		"copied into a list": {before: one, after: state{"a": one["a"], "b": "[" + one["a"] + "]"},
			old: func(o *object.Object) { object.Value[[]account](o, "b").Set([]account{at(o, "a").Get()}) }},
		"changed, then copied": {before: state{"a": two["a"]}, after: state{"a": `{"N":3,"X":"a"}`, "b": `{"N":3,"X":"a"}`},
			old: func(o *object.Object) {
				a := account{at(o, "a").Get().N + 2}
				at(o, "a").Set(a)
				at(o, "b").Set(a)
			}},
		"deleted, then made anew": {before: one, after: state{"a": `{"N":1}`},
			old: func(o *object.Object) { at(o, "a").Delete(); at(o, "a").Set(account{1}) }},
		"copied with a change": {before: one, fails: `"X"`, old: func(o *object.Object) { at(o, "b").Set(account{at(o, "a").Get().N + 1}) }},
		"copied over another":  {before: two, fails: `"X"`, old: func(o *object.Object) { at(o, "b").Set(at(o, "a").Get()) }},
		"swapped": {before: state{"a": two["a"], "b": `{"N":2}`}, fails: `"X"`, old: func(o *object.Object) {
			a, b := at(o, "a").Get(), at(o, "b").Get()
			at(o, "a").Set(b)
			at(o, "b").Set(a)
		}},
		"nested": {
			before: state{"a": `{"Main":{"N":1,"X":1},"Spare":{"N":2,"X":2},"ByName":{"p":{"N":3,"X":3}},"Y":[{}]}`},
			old:    edit(func(b *bank) { b.Main.N, b.Spare.N, b.ByName["p"], b.ByName["q"] = 0, 5, account{6}, account{7} }),
			after:  state{"a": `{"Spare":{"N":5,"X":2},"ByName":{"p":{"N":6,"X":3},"q":{"N":7}},"Main":{"N":0,"X":1},"Y":[{}]}`},
		},
		"a pointer set to nil": {before: state{"a": `{"Spare":{"N":2,"X":2}}`}, old: edit(func(b *bank) { b.Spare = nil }), after: state{"a": `{}`}},
		"a key renamed": {before: byName, old: edit(func(b *bank) { b.ByName = map[string]account{"r": b.ByName["p"]} }),
			after: state{"a": `{"ByName":{"r":{"N":1,"X":1}}}`}},
		"a key renamed with a change": {before: byName, fails: "/ByName/r",
			old: edit(func(b *bank) { b.ByName = map[string]account{"r": {9}} })},
		"elements reordered and added": {before: list, old: edit(func(b *bank) { b.List = []account{{3}, b.List[1], b.List[0]} }),
			after: state{"a": `{"List":[{"N":3},{"N":2,"X":2},{"N":1,"X":1}]}`}},
		"an element removed": {before: list, old: edit(func(b *bank) { b.List = b.List[1:] }), after: state{"a": `{"List":[{"N":2,"X":2}]}`}},
		"an element changed": {before: list, old: edit(func(b *bank) { b.List[0].N = 9 }), fails: "/List/0"},
		"one of two equal elements removed": {before: state{"a": `[{"N":1,"X":1},{"N":1,"X":2}]`}, fails: "equal elements",
			old: edit(func(l *[]account) { *l = slices.Delete(*l, 0, 1) })},
		"a longer array":         {before: state{"a": `[1,2,3]`}, old: edit(func(a *[2]int) { a[0]++ }), after: state{"a": `[2,2,3]`}},
		"a name in another case": {before: state{"a": `{"N":1,"n":5}`}, old: edit(func(a *account) { a.N++ }), after: state{"a": `{"N":2,"n":5}`}},
		"an older spelling":      {before: state{"a": `{"n":5,"X":1}`}, old: edit(func(a *account) { a.N++ }), after: state{"a": `{"N":6,"X":1}`}},
		"a decoder, unchanged":   {before: one, old: edit(func(*decoder) {}), after: one},
		"a decoder, changed":     {before: one, old: edit(func(d *decoder) { d.N++ }), fails: `"X"`},
		"a decoder that has all": {before: state{"a": `{"N":1}`}, old: edit(func(d *decoder) { d.N++ }), after: state{"a": `{"N":2}`}},
		"a decoder of an older form": {before: state{"a": `{"Older":1}`}, old: edit(func(d *decoder) { d.N++ }),
			after: state{"a": `{"N":2}`}},
		"a large number in an any": {before: state{"a": `{"ids":[1, 9007199254740993]}`},
			old:   edit(func(m *map[string]any) { (*m)["n"] = 2.0 }),
			after: state{"a": `{"ids":[1,9007199254740993],"n":2}`}},
		"two that round alike": {before: state{"a": `[9007199254740992,9007199254740993]`}, old: edit(func(*any) {}), fails: "rounds"},
		"bytes that are not JSON": {before: state{"a": `{"X":1} and more`}, old: func(o *object.Object) { at(o, "a").Set(account{1}) },
			after: state{"a": `{"N":1}`}},
		"dropped on purpose": {before: state{"a": `[{"N":1,"X":1,"Y":2}]`}, after: state{"a": `[{"N":1,"Y":2}]`}, old: edit(func(*[]struct {
			N int
			X object.Dropped
		}) {
		})},
		"a field that is not exported": {old: edit(func(*basket) {}), fails: "items"},
	} {
		t.Run(name, func(t *testing.T) {
			m := object.NewMethod[struct{}, state]("t", "m")
			fake := objecttest.New(t, m.Handle(func(_ context.Context, o *object.Object, _ struct{}) (state, error) {
				for key, value := range c.before {
					o.Set(key, []byte(value))
				}
				c.old(o)
				after := state{}
				for key, value := range o.Ascend(region.Range{}) {
					after[key] = string(value)
				}
				return after, nil
			}))
			after, err := m.Call(t.Context(), fake.Client(), "k", struct{}{})
			if !maps.Equal(after, c.after) || (err == nil) != (c.fails == "") || err != nil && !strings.Contains(err.Error(), c.fails) {
				t.Errorf("got %v, %v; want %v, or an error with %q", after, err, c.after, c.fails)
			}
		})
	}
}
