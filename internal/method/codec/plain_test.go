package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// everyKind is plain, and has a field of each kind that can be.
type everyKind struct {
	S     string `json:"s,omitempty"`
	Upper string `json:"S"`
	Snake int    `json:"a_b"`
	Gone  int    `json:"-"`
	B     bool
	I     int8
	U     uint64
	F     float32
	G     float64
	D     time.Duration
	T     time.Time `json:",omitzero"`
	Bytes []byte
	Fixed [2]byte
	A     [2]int
	L     []*everyKind
	M     map[string]int
	N     map[int]string
	P     **int
	Any   any
}

// streamed has a method that only the successor of encoding/json would call.
type streamed struct{ N int }

func (s *streamed) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	s.N = -1
	return d.SkipValue()
}

func decodesAsEncodingJSON[T any](t *testing.T, text []byte) {
	t.Helper()
	var got, want T
	err, wantErr := decode(rootOf[T](), text, &got), json.Unmarshal(text, &want)
	if fmt.Sprint(err) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) {
		t.Errorf("%s as %T is %+v, %v; encoding/json has %+v, %v", text, got, got, err, want, wantErr)
	}
}

func FuzzATextIsDecodedAsEncodingJSONDoes(f *testing.F) {
	if !rootOf[everyKind]().plain {
		f.Fatal("everyKind is not plain")
	}
	for _, text := range []string{
		`{"s":"a\u00e9\n","S":"b","a_b":1,"B":true,"I":-128,"U":18446744073709551615,"F":1.5,"G":1e300,"D":5}`,
		`{"T":"2020-01-02T03:04:05.6+01:00","Bytes":"AQI=","Fixed":[1,2,3],"A":[1],"L":[null,{"I":1}],"P":3}`,
		`{"M":{"a":1,"b":null},"N":{"1":"a","+1":"b","01":"c"},"Any":{"a":[1,"2",null,true]}}`,
		`{"ab":1,"A_B":2,"a-b":3,"Gone":1,"-":2,"bytes":[1,2],"ſ":"long s"}`, `{"L":[{"I":1}],"L":[{"U":1}]}`, `{"l":[{"I":1}],"L":[{"U":1}]}`,
		`{"I":128}`, `{"I":1.0}`, `{"U":-0}`, `{"F":1e39}`, `{"G":1e999}`, `{"Any":1e999}`, `{"Fixed":"AQI="}`, `{"Bytes":"AQ\nI="}`,
		`{"T":"2020-01-02T3:04:05,6Z"}`, `{"T":"2020\u002d01-02T03:04:05Z"}`, `{"T":null,"P":null,"L":[],"M":{}}`,
		`{"s":"\ud800"}`, "{\"s\":\"\xff\"}", `{"N":1}`, `{"n":1}`, `{"N":"1"}`, `{"N":"x"}`, `{"N":{"N":1}}`, `{} {}`, `null`, `"text"`, ``,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		decodesAsEncodingJSON[everyKind](t, text)
		decodesAsEncodingJSON[string](t, text)
		decodesAsEncodingJSON[int64](t, text)
		decodesAsEncodingJSON[streamed](t, text)
		decodesAsEncodingJSON[struct{ N json.Number }](t, text)
		decodesAsEncodingJSON[struct {
			N int `json:",case:strict"` // Only the successor of encoding/json knows this option.
		}](t, text)
	})
}
