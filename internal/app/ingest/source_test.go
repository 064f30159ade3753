package ingest

import (
	"context"
	"encoding/binary"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/region"
)

type rowsByKey map[string]map[string]string

// rowsIn returns what loading text would write, with "id" as the key unless options name another.
func rowsIn(text string, options LoadOptions) (rows rowsByKey, notes string, err error) {
	if options.Key == "" {
		options.Key = "id"
	}
	s, err := CheckSource(context.Background(), strings.NewReader(text), "in", options)
	if err != nil {
		return nil, "", err
	}
	defer s.Close()
	rows = rowsByKey{}
	err = s.each(context.Background(), func(r record) error {
		rows[r.key] = decodeRow(cutString(encodeRow(r))).Columns
		return nil
	})
	return rows, strings.Join(s.Notes, "\n"), err
}

func TestAFileAsPeopleSaveItGivesTheRowsOfACleanOne(t *testing.T) {
	const clean = "id,name,n\n007,\"Aloë, \"\"Z\"\"\",1.50\nb,,1e3\n"
	const body = "007,\"Aloë, \"\"Z\"\"\",1.50\nb,,1e3\n"
	want := rowsByKey{"007": {"id": "007", "name": `Aloë, "Z"`, "n": "1.50"}, "b": {"id": "b", "name": "", "n": "1e3"}}
	type saving struct {
		text, note string
		options    LoadOptions
	}
	cases := map[string]saving{
		"semicolons":              {text: "id;name;n\n007;Aloë, \"Z\";1.50\nb;;1e3"},
		"tabs":                    {text: "n\tname\tid\n1.50\tAloë, \"Z\"\t007\n1e3\t\tb\n"},
		"sep=":                    {text: "sep=:\r\nid:name:n\n007:Aloë, \"Z\":1.50\nb::1e3\n"},
		"a separator":             {text: "id§name§n\n007§Aloë, \"Z\"§1.50\nb§§1e3\n", options: LoadOptions{Separator: "§"}},
		"padding":                 {text: "id, name, n\n007, \"Aloë, \"\"Z\"\"\", 1.50\nb, , 1e3\n", note: "line 1 has a space after"},
		"blank rows":              {text: "\n,,\nid,name,n\n  \n" + body + ",,\n\n\x1A"},
		"an empty column":         {text: "id ,name ,n ,\n007,\"Aloë, \"\"Z\"\"\",1.50,\nb,,1e3,\n"},
		"a title":                 {text: "\"Staff\" by id\nSorted by,id,\n\n" + clean, note: "the header is on line 4"},
		"a named header":          {text: "a,b,c\n" + clean, options: LoadOptions{HeaderLine: 2}},
		"a title that is the key": {text: "ID\n" + clean, note: "the header is on line 2"},
		"new names":               {text: "id,why,why\n" + body + "id,why,why\n", options: LoadOptions{HeaderLine: 1, Columns: []string{"id", "name", "n"}}, note: "line 4 repeats"},
		"no header":               {text: "# a,b,c,d\n" + body, options: LoadOptions{Columns: []string{"id", "name", "n"}, Comment: "#"}},
		"another case":            {text: "\u00A0Ｉ D,name,n\n" + body, note: `is the key, and is stored as "id"`},
		"joined files":            {text: byteOrderMark + "id,name,n\n" + byteOrderMark + clean, note: "line 2 repeats the header"},
		"Windows-1252":            {text: strings.ReplaceAll(clean, "ë", "\xEB"), options: LoadOptions{Encoding: "windows-1252"}},
		"UTF-16 with no mark":     {text: inUTF16(binary.BigEndian, clean), options: LoadOptions{Encoding: "utf-16be"}},
		"a named encoding":        {text: strings.ReplaceAll(clean, "ë", "\x91"), options: LoadOptions{Encoding: "macintosh"}},
		"JSON Lines":              {text: `{"id":"007","name":"Alo\u00eb, \"Z\"","n":1.50}` + "\n\n" + `{ "n":1e3, "name":"", "ID":"b" }`, note: `"ID" is the key`},
	}
	for name, text := range savings(clean) {
		cases[name] = saving{text: text}
	}
	for name, c := range cases {
		got, notes, err := rowsIn(c.text, c.options)
		if err != nil || !cmp.Equal(want, got) || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
			t.Errorf("%s: error %v, notes %q\n%s", name, err, notes, cmp.Diff(want, got))
		}
	}
}

func TestValuesAreStoredAsTheyAreSpelled(t *testing.T) {
	for _, c := range []struct {
		text    string
		options LoadOptions
		want    string
	}{
		{"id,v\n a ,\"x\r\n\ny\"\n", LoadOptions{}, `map[" a ":map["id":" a " "v":"x\r\n\ny"]]`},
		{"id\na,b\n", LoadOptions{Separator: "\t"}, `map["a,b":map["id":"a,b"]]`},
		{"id\tv\na\t\"x\" y\n", LoadOptions{NoQuotes: true}, `map["a":map["id":"a" "v":"\"x\" y"]]`},
		{"id,v\na\n", LoadOptions{Ragged: true}, `map["a":map["id":"a"]]`},
		{",id\n0,id\n", LoadOptions{}, `map["id":map["column1":"0" "id":"id"]]`},
		{"id,v\n1,p|q|id|r|s\n", LoadOptions{}, `map["1":map["id":"1" "v":"p|q|id|r|s"]]`},
		{"id\tv\n1\ta,id,b\n", LoadOptions{}, `map["1":map["id":"1" "v":"a,id,b"]]`},
		{"1\ta,b,c\n", LoadOptions{Columns: []string{"id", "v"}}, `map["1":map["id":"1" "v":"a,b,c"]]`},
		{",v\na,1\n", LoadOptions{Key: "column1"}, `map["a":map["column1":"a" "v":"1"]]`},
		{"id,v,\na,1,x\nb,2,\n", LoadOptions{}, `map["a":map["column3":"x" "id":"a" "v":"1"] "b":map["id":"b" "v":"2"]]`},
		{`{"_id":{"$oid":"a"}}`, LoadOptions{Key: "_id.$oid"}, `map["a":map["_id":"{\"$oid\":\"a\"}"]]`},
		{`{"a":{"b":1},"a.b":2}`, LoadOptions{Key: "a.b"}, `map["2":map["a":"{\"b\":1}" "a.b":"2"]]`},
		{"ID,id\n1,2\n", LoadOptions{}, `map["2":map["ID":"1" "id":"2"]]`},
		{"cle\u0301,v\na,1\n", LoadOptions{Key: "clé"}, `map["a":map["clé":"a" "v":"1"]]`},
		{"id,v\na,1\na,2\n", LoadOptions{LastWins: true}, `map["a":map["id":"a" "v":"2"]]`},
		{`{"id":18446744073709551617,"v":{"a": [null]}}`, LoadOptions{}, `map["18446744073709551617":map["id":"18446744073709551617" "v":"{\"a\":[null]}"]]`},
	} {
		if got, _, err := rowsIn(c.text, c.options); err != nil || fmt.Sprintf("%q", got) != c.want {
			t.Errorf("%q: got %q, %v; want %s", c.text, got, err, c.want)
		}
	}
}

func TestABadRecordIsRefusedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                               "the file is empty",
		"key;v\na;1\n":                     `line 1: there is no column "id", only "key", "v"`,
		"a,b\n1,2\nid,3\n":                 "line 3: this names column \"id\", but the line above it looks like a record",
		"k,v\n1,p|id|r\n2,a|b|c\n":         "line 2: this names column \"id\", but the line above it looks like a record",
		"a\nb\nid\n":                       "line 3: only this line names column \"id\", and no record follows it",
		"id,v\n1,a,b\n2,p|id|r\n3,x|y|z\n": "line 2: there are 3 fields",
		"id,a|id\n1,2|3\n":                 "line 1: the separator could be",
		"ID,Id\n":                          `line 1: --key "id" could be "ID" or "Id"`,
		"id,v,v \n":                        `line 1: columns 2 and 3 are both named "v"`,
		"id,v\n\"a\n\",1\nb,1,5\n":         "line 4: there are 3 fields, for 2 columns",
		"id,v\na,1\nb":                     `line 3: the record "b" has only 1 of 2 fields`,
		"id,v\n ,1\n":                      `line 2: the key, column "id", is empty`,
		"id,v\na,\"1\nb,2\n":               "line 2: the quote that opens field 2 is not closed",
		"id,v\na,\"1\"2\n":                 "line 2: field 2 goes on after its closing quote",
		"id,v\na,1\nb,2\nb,3\na,4\n":       `line 4: key "b" is already on line 3`,
		"id,v\na,é\nb,\xE9\n":              "line 3: this is not text",
		"id,v\na,\xCC\xEE\xF1\xEA\n":       "line 2: this is not text",
		"id,v\na,Isl\x87mica\n":            "line 2: this is not text",
		"{\"id\":1}\n{\"id\":2":            "line 2, column 8: the text is cut short",
		"{\"id\":1}\n{\"v\":2}":            `line 2: there is no column "id"`,
		"{\"id\":1}\n{\"id\":\"1\"}":       `line 2: key "1" is already on line 1`,
		`{"id":null}`:                      `line 1: the key, member "id", is "null"`,
		`{"id":1,"v":1,"v":2}`:             `line 1: member "v" is given twice`,
		`{"id":1,"":1}`:                    "line 1: a column's name is empty",
		`{"id":"\udc00"}`:                  "line 1, column 7: a string holds half of a surrogate pair",
		"[\n{\"id\":1}]":                   "is a JSON array",
		"PK\x03\x04":                       "it is a workbook",
		"id\n" + longText(8<<10+1):         "line 2: key",
		"id,v\na," + longText(1<<20):       `line 2: row "a" is 1048581 bytes`,
		"id,v\na," + longText(8<<20):       "line 2: the line is too long",
		"id," + longText(1025) + "\n":      "line 1: the name of column",
		"id\na" + longCommas() + "\n":      "line 2: there are too many fields",
	} {
		_, _, err := rowsIn(text, LoadOptions{})
		wantRefusal(t, err, want)
	}
}

func TestColumnsDoNotMakeARowOfAHeader(t *testing.T) {
	_, _, err := rowsIn("id,why,n,why\na,1,2,3\n", LoadOptions{Columns: []string{"id", "why1", "n", "why2"}})
	wantRefusal(t, err, "give --header-line 1 as well")
}

var files = flag.Uint64("files", 500, "how many random files to write and load")

func TestWhateverEncodingCSVWritesLoadsExactly(t *testing.T) {
	pieces := []string{"id", "ID", "a", "b", ",", ";", "|", "\t", " ", `"`, "\n", "\r", "\r\n", "é",
		byteOrderMark, "\x00", "\x1A", "#", "sep=;", `{"id":1}`, "\u00A0", "|id|", ",id,", `\.`}
	for seed := range *files {
		random := rand.New(rand.NewPCG(seed, 0))
		names := []string{"id", "a", "b, c", `d"e`, "f;g", "h|i"}[:2+random.IntN(5)]
		random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		records, want := [][]string{names}, rowsByKey{}
		for range 1 + random.IntN(6) {
			cells, row := make([]string, len(names)), map[string]string{}
			for i, name := range names {
				for range random.IntN(7) {
					cells[i] += pieces[random.IntN(len(pieces))]
				}
				row[name] = cells[i]
			}
			if key := row["id"]; key != "" && want[key] == nil && !slices.Equal(cells, names) {
				records, want[key] = append(records, cells), row
			}
		}
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = []rune(",\t;|")[seed%4]
		if err := w.WriteAll(records); err != nil {
			t.Fatal(err)
		}
		if got, _, err := rowsIn(text.String(), LoadOptions{}); err != nil || !cmp.Equal(want, got) {
			t.Fatalf("seed %d: %q: %v\n%s", seed, &text, err, cmp.Diff(want, got))
		}
	}
}

func longText(bytes int) string { return strings.Repeat("x", bytes) }
func longCommas() string        { return strings.Repeat(",", maxColumns) }

func TestARepeatIsFoundAcrossSpilledRuns(t *testing.T) {
	for _, repeat := range []bool{false, true} {
		f := newRepeatFinder(560)
		defer f.close()
		for line := 1; line <= 100; line++ {
			key := line
			if repeat && line > 60 {
				key = 100 - line
			}
			if err := f.note(fmt.Sprint(key), line); err != nil {
				t.Fatal(err)
			}
		}
		first, again, err := f.earliest()
		if err != nil || repeat && (first != 39 || again != 61) || !repeat && again != 0 || cap(f.rows) > 10 {
			t.Errorf("repeat %v: got lines %d and %d, %v, with room for %d keys", repeat, first, again, err, cap(f.rows))
		}
	}
}

func TestAFileThatChangesAfterItsCheckIsNotLoaded(t *testing.T) {
	path := savedAs(t, "rows.csv", "id\na\n")
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	s, err := CheckSource(t.Context(), file, path, LoadOptions{Key: "id"})
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("id\na\nb\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err = s.Load(t.Context(), nil, "t")
	wantRefusal(t, err, "the file changed")
}

// FuzzLoadAnyText demands that any bytes are either refused as bad input, or give rows that can be written.
func FuzzLoadAnyText(f *testing.F) {
	for _, text := range savings("title\nid;v\n\"a\n\";é\n") {
		f.Add(text)
	}
	f.Add("sep=,\nid, v\na, \"\xE9\"\n")
	f.Add(`{"id":1,"v":["\ud83d\ude00"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		rows, _, err := rowsIn(text, LoadOptions{})
		if err != nil && !errors.Is(err, region.ErrInvalid) {
			t.Fatal(err)
		}
		for key, columns := range rows {
			for name, value := range columns {
				if key == "" || columns["id"] != key || name == "" || !utf8.ValidString(name) || !utf8.ValidString(value) {
					t.Fatalf("row %q: %q", key, columns)
				}
			}
		}
	})
}

// FuzzLoadWhatWasWritten reads back what encoding/csv writes.
func FuzzLoadWhatWasWritten(f *testing.F) {
	f.Add(" a,\"b\"", "\r\n;\t")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a) || !utf8.ValidString(b) || strings.Contains(a+b, "\x00") {
			t.Skip()
		}
		var text strings.Builder
		if err := csv.NewWriter(&text).WriteAll([][]string{{"id", "a", "b"}, {"k", a, b}}); err != nil {
			t.Fatal(err)
		}
		got, _, err := rowsIn(text.String(), LoadOptions{})
		if want := (rowsByKey{"k": {"id": "k", "a": a, "b": b}}); err != nil || !cmp.Equal(want, got) {
			t.Fatalf("%q: got %q, %v", &text, got, err)
		}
	})
}

func TestAnEncodingIsNeverGuessed(t *testing.T) {
	const towns = "id,town\n1,\xA3\xF3d\x9F\n"
	for _, text := range []string{
		towns, "id,town\n1,Orl\xE9ans\n", byteOrderMark + towns,
		inUTF16(binary.LittleEndian, "id,town\n1,Bath\n"), inUTF16(binary.BigEndian, "id,town\n1,Bath\n"),
		inUTF16(binary.LittleEndian, byteOrderMark+"id,town\n1,") + "\x00\xD8",
	} {
		_, _, err := rowsIn(text, LoadOptions{})
		wantRefusal(t, err, "give its --encoding")
	}
	if got, _, err := rowsIn(towns, LoadOptions{Encoding: "windows-1250"}); err != nil || got["1"]["town"] != "Łódź" {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := parseLegacy([]byte(inUTF16(binary.LittleEndian, `{"a":1}`)), "")
	if err == nil || !strings.Contains(err.Error(), "save it as UTF-8") {
		t.Errorf("a file to migrate: got %v", err)
	}
}
