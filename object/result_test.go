package object

import (
	"bytes"
	"testing"
)

// FuzzResult holds that whatever is taken as a result can be passed on, and then stays as it is.
func FuzzResult(f *testing.F) {
	f.Add([]byte(`{"key":"Yg==","argument":"<a>","reply":7}`))
	f.Add([]byte(`{"key":"/w==","argument":"","error":{"kind":"conflict","code":"mine","message":"no"}}`))
	f.Add([]byte(`{"error":{}}`))
	f.Add([]byte(`null`))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := decodeArgument[Result[string, int]](data)
		if err != nil {
			return
		}
		encoded, err := encodeArgument(first)
		if err != nil {
			t.Fatal(err)
		}
		second, err := decodeArgument[Result[string, int]](encoded)
		if err != nil || second.Key != first.Key || second.Argument != first.Argument || second.Reply != first.Reply || (second.Err == nil) != (first.Err == nil) {
			t.Fatalf("%+v comes back as %+v, %v", first, second, err)
		}
		if again, err := encodeArgument(second); err != nil || !bytes.Equal(again, encoded) {
			t.Fatalf("%s comes back as %s, %v", encoded, again, err)
		}
	})
}
