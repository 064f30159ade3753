package ingest

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func FuzzFieldsAreThoseOfEncodingCSV(f *testing.F) {
	f.Add("a,\"b,\"\"c\"\"\n\",\n\n,,\n\"\"\"\"", false)
	f.Add("a\t\"b\tc\"\t é\n", true)
	f.Fuzz(func(t *testing.T, text string, tabs bool) {
		standard := csv.NewReader(strings.NewReader(text))
		if standard.FieldsPerRecord = -1; tabs {
			standard.Comma = '\t'
		}
		want, err := standard.ReadAll()
		// The two differ on purpose over CR, marks and records with nothing in them.
		if err != nil || !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x1A"+byteOrderMark) || len(text) >= maxColumns {
			return
		}
		if slices.ContainsFunc(want, func(fields []string) bool { return blank(strings.Join(fields, "")) && strings.Join(fields, "") != "" }) {
			return
		}
		want = slices.DeleteFunc(want, func(fields []string) bool { return strings.Join(fields, "") == "" })
		reader := &fieldReader{dialect: dialect{separator: string(standard.Comma)}, lines: newLineReader(strings.NewReader(text), "")}
		for _, fields := range want {
			if got, _, err := reader.next(); err != nil || !slices.Equal(got, fields) {
				t.Fatalf("got %q, %v; want %q", got, err, fields)
			}
		}
		if got, _, err := reader.next(); !errors.Is(err, io.EOF) {
			t.Fatalf("after the last record: %q, %v", got, err)
		}
	})
}

// forbiddenJSON reports whether err is for something that encoding/json lets pass, and rootmeta does not.
func forbiddenJSON(err error) bool {
	return slices.ContainsFunc([]string{"surrogate", "not valid UTF-8", "the limit is", "already used", "given twice", "is empty"},
		func(cause string) bool { return strings.Contains(err.Error(), cause) })
}

func FuzzJSONLinesAreThoseOfEncodingJSON(f *testing.F) {
	f.Add(`"s":"\ud83d\ude00\n\/", "n":-1.50e+3,"o":{"a":[null, true]}`)
	f.Fuzz(func(t *testing.T, members string) {
		line := `{"id":"k",` + members + "}"
		var raw map[string]json.RawMessage
		if json.Unmarshal([]byte(line), &raw) != nil || !utf8.ValidString(line) || strings.ContainsAny(line, "\r\n") {
			return
		}
		want := map[string]string{}
		for name, value := range raw {
			var text string
			var compact bytes.Buffer
			if value[0] == '"' && json.Unmarshal(value, &text) == nil {
				want[name] = text
			} else if json.Compact(&compact, value) == nil {
				want[name] = compact.String()
			}
		}
		r, err := readJSONLines(newLineReader(strings.NewReader(line), ""), "id", func(string, ...any) {})()
		if _, nameless := raw[""]; err != nil && (forbiddenJSON(err) || nameless) {
			return
		}
		if diff := cmp.Diff(want, decodeRow(cutString(encodeRow(r))).Columns); err != nil || diff != "" {
			t.Fatalf("%v (-want +got):\n%s", err, diff)
		}
	})
}
