package ingest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/region"
)

const brokerOffsets = `{
	"dataVersion":{"counter":3},
	"offsetTable":{
		"orders@billing":{0:9223372036854775807,-1:1.10E+400
		},
		"%RETRY%é\ud83d\ude00":{0:0
		}
	},
	"groupTopicMap":{}
}`

func savedAs(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

// savings returns text in each encoding that needs no flag.
func savings(text string) map[string]string {
	return map[string]string{
		"UTF-8":            text,
		"UTF-8, marked":    byteOrderMark + text,
		"UTF-16LE, marked": inUTF16(binary.LittleEndian, byteOrderMark+text),
		"UTF-16BE, marked": inUTF16(binary.BigEndian, byteOrderMark+text),
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(text, "\n", "\r"),
	}
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

func TestBareIntegerNamesAreReadAndNumbersKeepEveryDigit(t *testing.T) {
	want := &legacyFile{
		Entries: []Entry{{"%RETRY%é😀", `{"0":0}`}, {"orders@billing", `{"0":9223372036854775807,"-1":1.10E+400}`}},
		Member:  "offsetTable", LeftOut: []string{"dataVersion", "groupTopicMap"},
	}
	for name, text := range savings(brokerOffsets) {
		got, err := readLegacy(savedAs(t, "offsets.json", text), "")
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got.Hash = ""; !cmp.Equal(want, got) {
			t.Errorf("%s: %s", name, cmp.Diff(want, got))
		}
	}
}

func TestTheHashIsThatOfTheFile(t *testing.T) {
	got, err := readLegacy(savedAs(t, "none.json", "{}"), "")
	if want := "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"; err != nil || got.Hash != want {
		t.Errorf("got %+v, %v; want the hash %s", got, err, want)
	}
}

func TestALegacyFileCutAnywhereIsRefusedRatherThanReadAsFewerEntries(t *testing.T) {
	for name, text := range savings(brokerOffsets) {
		for n := range len(text) {
			if got, err := parseLegacy([]byte(text[:n]), ""); err == nil {
				t.Fatalf("%s cut at %d gave %+v", name, n, got)
			}
		}
	}
}

func TestTheEntriesAreWhereTheUserSays(t *testing.T) {
	for _, c := range []struct{ text, member, want string }{
		{`{"b":{"x":1},"a":[1, 2]}`, "", `[{a [1,2]} {b {"x":1}}]`},
		{`{"users":{"ops":{}},"n":1}`, "users", `[{ops {}}]`},
		{`{"users":{"ops":{}}}`, WholeObject, `[{users {"ops":{}}}]`},
		{`{"offsetTable":{}}`, "", `[]`},
		{`{"offsetTable":{{"broker": "a", "queue":0}:41}}`, "", `[{{"broker":"a","queue":0} 41}]`},
		{`{"a":{{"q":1}:2},"b":1}`, "", `[{a {"{\"q\":1}":2}} {b 1}]`},
		{`{"offsetTable":{2:7,10:8}}`, "", `[{10 8} {2 7}]`},
	} {
		got, err := parseLegacy([]byte(c.text), c.member)
		if err != nil || fmt.Sprint(got.Entries) != c.want {
			t.Errorf("%s: got %+v, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func TestABadLegacyFileIsRefusedWithItsNameAndThePlace(t *testing.T) {
	for _, c := range []struct{ text, member, want string }{
		{" \n", "", "line 1, column 1: the file is empty"},
		{"\x00\x00\x00", "", `line 1, column 1: expected an object, found '\x00'`},
		{"[1]", "", "line 1, column 1: expected an object"},
		{"{\r\n\"é\":tru}", "", "line 2, column 5: expected a value"},
		{`{"a":1,}`, "", "line 1, column 8: expected a name in double quotes, found '}' (remove the comma before it)"},
		{"// old\n{}", "", "line 1, column 1: expected an object, found '/' (JSON has no comments)"},
		{`{"a":01}`, "", "line 1, column 7: expected ',' or '}'"},
		{`{"a":1}{"b":2}`, "", "line 1, column 8: expected nothing after the object"},
		{"{\"a\":\"\xE9\"}", "", "line 1, column 7: the text is not valid"},
		{"\xFF\xFE{\x00\"\x00\x00\xD8\"\x00:\x001\x00}\x00", "", "line 1, column 3: the text is not valid"},
		{`{"\ud800":1}`, "", "line 1, column 2: a name holds half of a surrogate pair"},
		{"{1:1,\n\"\\u0031\":2}", "", `line 2, column 1: the name "1" is already used on line 1`},
		{`{"":1}`, "", "line 1, column 2: the key is empty"},
		{`{"` + strings.Repeat("k", region.MaxKeyBytes+1) + `":1}`, "", "line 1, column 2: key"},
		{`{"a":"` + strings.Repeat("v", region.MaxRowBytes) + `"}`, "", `line 1, column 2: row "a" is 1048583 bytes`},
		{`{"a":[` + strings.Repeat("1, ", region.MaxRowBytes) + `1]}`, "", `line 1, column 2: row "a" is 2097160 bytes`},
		{`{"users":{"a":[` + strings.Repeat("1,", region.MaxRowBytes) + `1]}}`, "users", `line 1, column 11: row "a" is 2097160 bytes`},
		{`{"a":` + strings.Repeat("[", 1<<20), "", "line 1, column 261: values are nested too deeply"},
		{`{"a":1}`, "a", `line 1, column 6: member "a" is not an object`},
		{`{"users":{}}`, "user", `there is no member "user": --entries can be "users"`},
		{`{"version":2,"users":{"ops":{}}}`, "", `it is not clear where the entries are: --entries can be "users"`},
		{`{"dataVersion":{},"other":{"a":1}}`, "", `it is not clear where the entries are: --entries can be "other"`},
		{`{"lmqOffsetTable":{"a":1},"offsetTable":{}}`, "", `it is not clear where the entries are: --entries can be "lmqOffsetTable"`},
		{strings.Repeat("{", 40) + strings.Repeat(`}:"x"`, 39) + "}", "", "line 1, column 29: a name is too long"},
		{"\x1F\x8B\x08", "", "not JSON text: it is compressed with gzip"},
	} {
		_, err := readLegacy(savedAs(t, "old.json", c.text), c.member)
		wantRefusal(t, err, "old.json: "+c.want)
	}
	_, err := readLegacy(filepath.Join(t.TempDir(), "absent.json"), "")
	wantRefusal(t, err, "absent.json: no such file")
}

func TestAnOversizedLegacyFileIsRefusedUnread(t *testing.T) {
	path := savedAs(t, "huge.json", "")
	if err := os.Truncate(path, maxLegacyBytes+1); err != nil {
		t.Fatal(err)
	}
	_, err := readLegacy(path, "")
	wantRefusal(t, err, "the limit is 1073741824 bytes")
}

func TestDamageMentionsABackupOnlyIfOneLiesBeside(t *testing.T) {
	path := savedAs(t, "topics.json", brokerOffsets[:40])
	if _, err := readLegacy(path, ""); err == nil || strings.Contains(err.Error(), ".bak") {
		t.Errorf("with no backup: %v", err)
	}
	if err := os.WriteFile(path+".bak", []byte(brokerOffsets), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := readLegacy(path, "")
	wantRefusal(t, err, "topics.json.bak lies beside it")
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	_, err = readLegacy(path, "")
	wantRefusal(t, err, "no such file or directory; "+path+".bak lies beside it")
}

// FuzzReadLegacy holds the scanner to encoding/json.
func FuzzReadLegacy(f *testing.F) {
	for _, text := range savings(brokerOffsets) {
		f.Add([]byte(text))
	}
	f.Add([]byte(`{"a\n\u00e9":[true, null, -0.5e-3, "\\"], "b":{"c":{}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = parseLegacy(data, "")
		got, err := parseLegacy(data, WholeObject)
		var want map[string]json.RawMessage
		standard := json.Unmarshal(data, &want) == nil && want != nil
		if err != nil {
			if standard && !forbiddenJSON(err) {
				t.Fatalf("encoding/json reads it: %v", err)
			}
			return
		}
		if !slices.IsSortedFunc(got.Entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) }) {
			t.Fatalf("not sorted: %q", got.Entries)
		}
		if standard && len(want) != len(got.Entries) {
			t.Fatalf("got %q, want %q", got.Entries, want)
		}
		for _, e := range got.Entries {
			spelled := []byte(e.JSON)
			if standard {
				spelled = want[e.Key]
			}
			var compact bytes.Buffer
			if err := json.Compact(&compact, spelled); err != nil || compact.String() != e.JSON || !utf8.ValidString(e.Key+e.JSON) {
				t.Fatalf("entry %q: want %q, %v", e, &compact, err)
			}
		}
	})
}

func BenchmarkReadLegacy(b *testing.B) {
	for _, entries := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			text := []byte(`{"offsetTable":{"first":{}`)
			for i := range entries - 1 {
				text = fmt.Appendf(text, ",\n\t\"topic-%08x@group\":{0:%d,1:250,2:251}", uint32(i)*2654435761, i)
			}
			path := savedAs(b, "offsets.json", string(text)+"}}")
			for b.Loop() {
				if _, err := readLegacy(path, ""); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
