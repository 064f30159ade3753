package codec

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"

	"github.com/rootmeta/rootmeta/internal/wire"
)

type (
	cart    struct{ items []string } //nolint:unused // That nothing can see the field is the point.
	stamped struct {
		time.Time
		Note string
	}
	generic[T any] struct {
		time.Time
		Note T
	}
	// dated embeds a marshaller, but has its own.
	dated struct {
		time.Time
		Note string
	}
	Left   struct{ ID int }
	Right  struct{ ID int }
	base   struct{ ID int }
	Label  string
	colour int
	shout  string
	link   struct{ Next *link }
	// limit has a default, which omitempty would put in the place of a zero.
	limit struct {
		Max int `json:",omitempty"`
	}
	amount struct{ Cents, Scale int }
)

func (d dated) MarshalJSON() ([]byte, error) { return json.Marshal([]any{d.Time, d.Note}) }
func (d *dated) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&d.Time, &d.Note})
}
func (c colour) MarshalText() ([]byte, error) { return []byte("colour " + strconv.Itoa(int(c))), nil }
func (s *shout) UnmarshalText(text []byte) error {
	*s = shout(strings.ToUpper(string(text)))
	return nil
}
func (a amount) IsZero() bool { return a.Cents == 0 }
func (l *limit) UnmarshalJSON(data []byte) error {
	type plain limit
	l.Max = 10
	return json.Unmarshal(data, (*plain)(l))
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, which lacks %q", err, word)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestATypeThatWouldLoseValuesIsRefused(t *testing.T) {
	type outer struct{ Carts map[string][]*cart }
	type clash struct {
		Left
		Right
	}
	type shadow struct {
		Left
		ID int
	}
	mentions(t, Check[cart](), "codec.cart", "items", "not exported")
	mentions(t, Check[outer](), "codec.outer", "Carts.items")
	mentions(t, Check[stamped](), "codec.stamped", "Note", "time.Time")
	mentions(t, Check[struct{ *big.Int }](), "field Int", "nil")
	mentions(t, Check[clash](), "Left.ID", "Right.ID")
	mentions(t, Check[shadow](), "Left.ID")
	mentions(t, Check[struct{ *base }](), "field base")
	mentions(t, Check[struct{ Err error }](), "field Err", "interface")
	mentions(t, Check[struct{ C chan int }](), "field C")
	mentions(t, Check[struct{ Z complex128 }](), "field Z")
	mentions(t, Check[struct{ M map[float64]int }](), "field M", "float64")
	mentions(t, Check[struct{ M map[colour]int }](), "field M", "colour")
	mentions(t, Check[struct{ M map[string]big.Int }](), "field M", "pointer")
}

func withUnknown[M proto.Message](m M, number protowire.Number) M {
	m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(m.ProtoReflect().GetUnknown(), number, protowire.VarintType), 1))
	return m
}

func TestAValueThatWouldNotComeBackIsRefused(t *testing.T) {
	type box[T any] struct{ V T }
	loop := &link{}
	loop.Next = loop
	mentions(t, second(Marshal("\xff")), "type string", "UTF-8")
	mentions(t, second(Marshal(box[[]string]{[]string{"a", "\xff"}})), "box", "/V/1", "UTF-8")
	mentions(t, second(Marshal(box[map[string]int]{map[string]int{"\xff": 1}})), "/V", "UTF-8")
	mentions(t, second(Marshal(box[map[shout]int]{map[shout]int{"a": 1}})), "/V", "shout")
	mentions(t, second(Marshal(map[string]any{"n": int64(1)})), "/n", "int64")
	mentions(t, second(Marshal[any](int64(1))), "int64")
	mentions(t, second(Marshal(box[any]{[]any{Left{}}})), "/V/0", "codec.Left")
	mentions(t, second(Marshal(box[any]{errors.New("no")})), "/V", "errorString")
	mentions(t, second(Marshal(box[float64]{math.NaN()})), "/V", "NaN")
	mentions(t, second(Marshal(box[**int]{new(*int)})), "/V", "nil pointer")
	mentions(t, second(Marshal(loop)), "link", "/Next", "cycle")
	mentions(t, second(Marshal(box[colour]{1})), "/V", "colour")
	mentions(t, second(Marshal(limit{})), "limit", "Max")
	mentions(t, second(Marshal(generic[string]{Note: "x"})), "generic", "Note")
	mentions(t, second(Marshal(box[json.RawMessage]{[]byte(`{"a":1,"a":2}`)})), "/V", "duplicate")
	mentions(t, second(Marshal(box[time.Time]{time.Unix(0, 0).In(time.FixedZone("", 1172))})), "/V", "zone")
	api := &apipb.Api{Methods: []*apipb.Method{withUnknown(&apipb.Method{}, 99)}}
	mentions(t, second(Marshal(api)), "apipb.Api", "methods[0]", "99")
	mentions(t, second(Marshal(box[*apipb.Api]{api})), "/V/methods/0", "unknown fields")
}

// travels checks that a value comes back by each of the three ways.
func travels[T any](t *testing.T, value T) {
	t.Helper()
	data, err := Marshal(value)
	argument, argumentErr := UnmarshalArgument[T](data)
	reply, replyErr := UnmarshalReply[T](data)
	var reads Reads
	stored, setErr := MarshalValue(&reads, "k", value, func(string) ([]byte, bool) { return data, true })
	entry, getErr := UnmarshalValue[T](&reads, "k", stored)
	if err := errors.Join(err, argumentErr, replyErr, setErr, getErr); err != nil {
		t.Errorf("%T: %v", value, err)
	} else if got := []T{argument, reply, entry}; !reflect.DeepEqual(got, []T{value, value, value}) {
		t.Errorf("%#v came back through %s as %#v", value, data, got)
	}
}

func TestOrdinaryValuesComeBack(t *testing.T) {
	when := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	type ordinary struct {
		base
		Label
		_      int
		cache  []int `json:"-"`
		When   time.Time
		For    time.Duration
		Bytes  []byte
		Hash   [2]byte
		ByID   map[int]string
		ByAddr map[netip.Addr]*big.Int
		None   []string
		Raw    json.RawMessage
		Big    big.Int
		Number json.Number
		Quoted int64 `json:"quoted,string"`
		Lower  int   `json:"e"`
		Upper  int   `json:"E"`
		Any    any
		Dated  dated
		Limit  limit
		Next   *ordinary `json:",omitempty"`
	}
	value := ordinary{
		base: base{1}, Label: "<\ufffd>\\ufffd", cache: nil, When: when, For: time.Hour, Bytes: []byte{0xff}, Hash: [2]byte{1, 2},
		ByID: map[int]string{-1: "a", 0: "b"}, ByAddr: map[netip.Addr]*big.Int{netip.IPv6Loopback(): big.NewInt(7)},
		Raw: []byte(`{"a":9007199254740993}`), Big: *big.NewInt(math.MaxInt64), Number: "1e400", Quoted: math.MinInt64, Lower: 1, Upper: 2,
		Any: map[string]any{"a": []any{1e20, 0.1, "s", true, nil}}, Dated: dated{when, "note"}, Limit: limit{3},
	}
	travels(t, value)
	travels(t, &value)
	travels(t, *big.NewInt(5))
	travels(t, struct{}{})
	travels(t, []int(nil))
	travels(t, int64(math.MinInt64))
	travels(t, uint64(math.MaxUint64))
	travels(t, float32(1e20))
	travels(t, struct{ time.Time }{when})
	if data, err := Marshal([]*apipb.Method{{Name: "m"}}); string(data) != `[{"name":"m"}]` {
		t.Errorf("messages in a slice: got %s, %v", data, err)
	}
	if data, err := Marshal((*apipb.Method)(nil)); string(data) != `{}` {
		t.Errorf("a nil message: got %s, %v", data, err)
	}

	type sparse struct {
		Tags   []string       `json:",omitempty"`
		Counts map[string]int `json:",omitempty"`
		Price  amount         `json:",omitzero"`
		When   *time.Time     `json:",omitzero"`
	}
	travels(t, map[int][]sparse{7: {{}, {Tags: []string{}, Counts: map[string]int{}, Price: amount{0, 2}, When: &time.Time{}}}})
	if data, err := Marshal(sparse{}); string(data) != "{}" {
		t.Errorf("got %s, %v", data, err)
	}
}

func TestATextThatDoesNotFitIsRefused(t *testing.T) {
	type order struct {
		Amount int
		Memo   string
		Pair   [2]int
		When   time.Time
		Extra  any
		Rate   float64
		ByID   map[int]int
	}
	for text, mention := range map[string]string{
		`{"Amount":1,"Amount":2}`:          "Amount",
		`{"Amount":null}`:                  "/Amount",
		`{"Amount":1.5}`:                   "Amount",
		`{"When":null}`:                    "/When",
		`{"Pair":[1]}`:                     "/Pair",
		`{"Pair":[1,2,3]}`:                 "/Pair",
		`{"Pair":[1,null]}`:                "/Pair/1",
		`{"Memo":"\ud800"}`:                "/Memo",
		"{\"Memo\":\"\xff\"}":              "/Memo",
		`{"Extra":{"n":9007199254740993}}`: "/Extra/n",
		`{"Rate":9007199254740993}`:        "/Rate",
		`{"Rate":1e-400}`:                  "/Rate",
		`{"ByID":{"1":1,"01":2}}`:          "/ByID",
		`{} {}`:                            "after",
		`{"Pair":[1,`:                      "EOF",
	} {
		mentions(t, second(UnmarshalArgument[order]([]byte(text))), "codec.order", mention)
		mentions(t, second(UnmarshalReply[order]([]byte(text))), "codec.order", mention)
	}
	mentions(t, second(UnmarshalArgument[order]([]byte(`{"amount":1,"AMOUNT":2}`))), "Amount", "twice")
	mentions(t, second(UnmarshalArgument[int64]([]byte(`null`))), "int64", "null")
	mentions(t, second(UnmarshalArgument[int64]([]byte(`1 2`))), "int64", "after")
	mentions(t, second(UnmarshalReply[*apipb.Api]([]byte(`{"syntax":"SYNTAX_NEW"}`))), "syntax")

	if got, err := UnmarshalArgument[order]([]byte(` {"amount": 5} `)); got.Amount != 5 || err != nil {
		t.Errorf("a name in lower case: got %v, %v", got, err)
	}
	if got, err := UnmarshalReply[order]([]byte(`{"Amount":5,"AMOUNT":6,"New":1}`)); got.Amount != 5 || err != nil {
		t.Errorf("a newer server's reply: got %v, %v", got, err)
	}
	if got, err := UnmarshalReply[*apipb.Api]([]byte(`{"new":1,"methods":[{"name":"m","new":1}]}`)); err != nil || got.GetMethods()[0].GetName() != "m" {
		t.Errorf("a newer server's message: got %v, %v", got, err)
	}
}

func TestWhatWasStoredReadsAsItDid(t *testing.T) {
	type stored struct {
		N     int
		S     string
		Pair  [2]int
		Extra any
		Cart  cart
	}
	for _, text := range []string{
		`{"n":1,"Gone":2}`, `{"N":1,"N":2}`, `{"N":null}`, `{"Pair":[1]}`, `{"Pair":[1,2,3]}`, "{\"S\":\"\xff\\ud800\"}",
		`{"Extra":9007199254740993}`, `{"Cart":{}}`, `null`,
	} {
		var want stored
		if err := json.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		if got, err := UnmarshalValue[stored](&Reads{}, "k", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v; want %v", text, got, err, want)
		}
	}
}

// replace stores old, reads it, sets what change returns, and returns what is then stored.
func replace[M proto.Message](old M, change func(read M) M) (M, error) {
	data, _ := proto.Marshal(old)
	read, err := UnmarshalValue[M](&Reads{}, "k", data)
	if err == nil {
		data, err = MarshalValue(&Reads{}, "k", change(read), func(string) ([]byte, bool) { return data, true })
	}
	stored, _ := old.ProtoReflect().New().Interface().(M)
	return stored, errors.Join(err, proto.Unmarshal(data, stored))
}

func TestAProtobufValueKeepsItsUnknownFields(t *testing.T) {
	newer := func(name string, methods ...*apipb.Method) *apipb.Api {
		return withUnknown(&apipb.Api{Name: name, Methods: methods, SourceContext: withUnknown(&sourcecontextpb.SourceContext{}, 98)}, 99)
	}
	method := func(name string) *apipb.Method { return withUnknown(&apipb.Method{Name: name}, 97) }

	got, err := replace(newer("a", method("x")), func(read *apipb.Api) *apipb.Api {
		read.Name, read.Methods[0].Name = "b", "y"
		read.Methods = append(read.Methods, &apipb.Method{})
		return read
	})
	if err != nil || !proto.Equal(got, newer("b", method("y"), &apipb.Method{})) {
		t.Errorf("read and changed: got %v, %v", got, err)
	}
	got, err = replace(newer("a"), func(*apipb.Api) *apipb.Api {
		return &apipb.Api{Name: "b", SourceContext: &sourcecontextpb.SourceContext{}}
	})
	if err != nil || !proto.Equal(got, newer("b")) {
		t.Errorf("built anew: got %v, %v", got, err)
	}
	_, err = replace(newer("a", method("x")), func(*apipb.Api) *apipb.Api { return &apipb.Api{Methods: []*apipb.Method{{Name: "x"}}} })
	mentions(t, err, "apipb.Api", "methods")

	const reserved = 2
	joined, err := replace(withUnknown(withUnknown(&wire.JoinResponse{}, reserved), 99), func(read *wire.JoinResponse) *wire.JoinResponse { return read })
	if err != nil || !proto.Equal(joined, withUnknown(&wire.JoinResponse{}, 99)) {
		t.Errorf("with a reserved number: got %v, %v", joined, err)
	}
}

func TestACounterAllocatesNoMoreThanPlainJSON(t *testing.T) {
	text, reads := []byte("1234567"), &Reads{}
	plain := testing.AllocsPerRun(100, func() {
		for range 2 {
			var n int64
			_ = json.Unmarshal(text, &n)
			_, _ = json.Marshal(n)
		}
	})
	checked := testing.AllocsPerRun(100, func() {
		n, _ := UnmarshalArgument[int64](text)
		_, _ = UnmarshalValue[int64](reads, "k", text)
		_, _ = MarshalValue(reads, "k", n, nil) // It would panic if it read the entry again.
		_, _ = Marshal(n)
	})
	if t.Logf("%v allocations, and %v with plain JSON", checked, plain); checked > plain {
		t.Fail()
	}
}
