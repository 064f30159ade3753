package object_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/object/objecttest"
	"github.com/rootmeta/rootmeta/region"
)

// run makes one call of f, as a method or as a query.
func run(t *testing.T, readOnly bool, f func(*object.Object) any) error {
	m := object.Method[struct{}, any]{Table: "t", Name: "m", ReadOnly: readOnly}
	fake := objecttest.New(t, m.Handle(func(_ context.Context, o *object.Object, _ struct{}) (any, error) { return f(o), nil }))
	_, err := m.Call(t.Context(), fake.Client(), "k", struct{}{})
	return err
}

func TestEachLimitIsRefusedByName(t *testing.T) {
	for mention, f := range map[string]func(*object.Object) any{
		"an entry's key is 4097 bytes long": func(o *object.Object) any { o.Set(strings.Repeat("k", 4097), nil); return nil },
		"its reply is 65537 bytes long":     func(*object.Object) any { return strings.Repeat("r", 65535) },
		"the year 10000":                    func(o *object.Object) any { o.SetAlarm(time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)); return nil },
		"50000 entries": func(o *object.Object) any {
			for i := range 50_001 {
				o.Set(strconv.Itoa(i), nil)
			}
			return nil
		},
		"8 MiB": func(o *object.Object) any {
			for i := range 9 {
				o.Set(strconv.Itoa(i), make([]byte, 1_000_000))
			}
			return nil
		},
	} {
		storetest.Is(t, run(t, false, f), region.ErrInvalid, mention, "changed nothing")
	}
	storetest.Is(t, run(t, true, func(o *object.Object) any { o.Delete("k"); return nil }), region.ErrInvalid, "read-only")
	storetest.Is(t, run(t, true, func(*object.Object) any { return strings.Repeat("r", 1<<20) }), region.ErrInvalid, "the limit is 1048576")
}

func TestAnEntryOfAnotherTypeFailsTheCall(t *testing.T) {
	err := run(t, false, func(o *object.Object) any {
		object.Value[string](o, "n").Set("seven")
		return object.Value[int](o, "n").Get()
	})
	if err == nil || !strings.Contains(err.Error(), `entry "n"`) {
		t.Errorf("got %v", err)
	}
}

func TestStateMatchesAMapInBothDirectionsWhileItIsWritten(t *testing.T) {
	random, model := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	key := func() string {
		return []string{"", "\x00", "a", "b", "\xff"}[random.IntN(5)] + strconv.Itoa(random.IntN(40))[:random.IntN(2)]
	}
	churn := object.NewMethod[bool, struct{}]("t", "churn")
	fake := objecttest.New(t, churn.Handle(func(_ context.Context, o *object.Object, reverse bool) (struct{}, error) {
		entries := object.Map[int](o, "\xff")
		edit := func() {
			if k, v := key(), random.Int(); v%3 == 0 {
				entries.At(k).Delete()
				delete(model, k)
			} else {
				entries.At(k).Set(v)
				model[k] = v
			}
		}
		o.Set("outside", nil)
		edit()
		keys, walk, pick := region.Range{Start: key(), End: key()}, entries.Ascend, slices.Min[[]string]
		if reverse {
			walk, pick = entries.Descend, slices.Max
		}
		seen := "" // with a dot after it, once there is one
		left := func() []string {
			return slices.DeleteFunc(slices.Collect(maps.Keys(model)), func(k string) bool {
				last, some := strings.CutSuffix(seen, ".")
				return !keys.Contains(k) || some && (k == last || (k < last) != reverse)
			})
		}
		for k, v := range walk(keys) {
			if rest := left(); len(rest) == 0 || k != pick(rest) || v != model[k] {
				return struct{}{}, fmt.Errorf("got %q, with %q left", k, rest)
			}
			if seen = k + "."; random.IntN(8) == 0 {
				edit()
			}
		}
		if rest := left(); len(rest) > 0 {
			return struct{}{}, fmt.Errorf("%q were left out", rest)
		}
		return struct{}{}, nil
	}))
	for i := range 1000 {
		_, err := churn.Call(t.Context(), fake.Client(), "k", i%2 == 0)
		storetest.Must(t, err)
	}
}

func TestProtobufMessagesAreArgumentsRepliesAndValues(t *testing.T) {
	swap := object.NewMethod[*durationpb.Duration, *durationpb.Duration]("t", "swap")
	fake := objecttest.New(t, swap.Handle(func(_ context.Context, o *object.Object, d *durationpb.Duration) (*durationpb.Duration, error) {
		stored := object.Value[*durationpb.Duration](o, "d")
		defer stored.Set(d)
		return stored.Get(), nil
	}))
	_, err := swap.Call(t.Context(), fake.Client(), "k", durationpb.New(time.Hour))
	storetest.Must(t, err)
	asText := object.NewMethod[string, string]("t", "swap")
	if old, err := asText.Call(t.Context(), fake.Client(), "k", "2s"); old != "3600s" || err != nil {
		t.Errorf("got %q, %v", old, err)
	}
}

func TestAnArgumentWithAnUnknownFieldIsRefused(t *testing.T) {
	type old struct{ A int }
	type newer struct{ A, B int }
	fake := objecttest.New(t, object.NewMethod[old, int]("t", "m").Handle(func(context.Context, *object.Object, old) (int, error) { return 0, nil }))
	_, err := object.NewMethod[newer, int]("t", "m").Call(t.Context(), fake.Client(), "k", newer{})
	storetest.Is(t, err, region.ErrInvalid, `unknown field "B"`)
	_, err = object.NewMethod[old, string]("t", "m").Call(t.Context(), fake.Client(), "k", old{})
	storetest.Is(t, err, region.ErrUnknownOutcome, "was carried out")
}
