package compat

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add what is new to testdata/record; no line is ever removed")

// TestRecord derives each record from the code, one promise to a line, so that any break loses a line.
func TestRecord(t *testing.T) {
	for name, derive := range map[string]func(*testing.T) []string{
		"go": goRecord, "proto": protoRecord, "commands": commandRecord, "json": jsonRecord, "errors": errorRecord, "http": httpRecord,
	} {
		t.Run(name, func(t *testing.T) {
			must(t, checkRecord(filepath.Join("testdata", "record", name+".txt"), derive(t), *update))
		})
	}
}

// checkRecord fails if a recorded line is no longer true, or a true one is neither recorded nor to be added.
func checkRecord(path string, current []string, add bool) error {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := linesOf(data)
	if broken := without(recorded, current); len(broken) > 0 {
		return fmt.Errorf("%s promises these, which were removed or changed; put them back, as docs/compatibility.md explains:\n%s", path, strings.Join(broken, "\n"))
	}
	added := without(current, recorded)
	switch {
	case len(added) == 0:
		return nil
	case add:
		return os.WriteFile(path, []byte(strings.Join(without(current, nil), "\n")+"\n"), 0o666)
	}
	return fmt.Errorf("%s lacks these; if they are to be kept for good, run `go test ./integration/compat -run TestRecord -update`:\n%s", path, strings.Join(added, "\n"))
}

func linesOf(text []byte) []string {
	return strings.FieldsFunc(string(text), func(c rune) bool { return c == '\n' || c == '\r' })
}

// without returns the lines that are not among the others, sorted and each once.
func without(lines, others []string) []string {
	rest := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	slices.Sort(rest)
	return slices.Compact(rest)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARecordOnlyGrows(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record.txt")
	for _, step := range []struct {
		current         string
		add             bool
		complaint, file string
	}{
		{"b a", true, "", "a\nb\n"},
		{"a b", false, "", "a\nb\n"},
		{"a b c", false, "-update`:\nc", "a\nb\n"},
		{"a", false, "explains:\nb", "a\nb\n"},
		{"a B", true, "explains:\nb", "a\nb\n"},
		{"a b c", true, "", "a\nb\nc\n"},
	} {
		err := checkRecord(path, strings.Fields(step.current), step.add)
		file, _ := os.ReadFile(path)
		if (err == nil) != (step.complaint == "") || !strings.HasSuffix(fmt.Sprint(err), step.complaint) || string(file) != step.file {
			t.Errorf("%+v: got %v, and the file %q", step, err, file)
		}
	}
}
