package limits

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

// A badCommand is past one limit, which is named as in docs/limits.md.
type badCommand struct {
	limit string
	args  string // split at spaces, and run in a directory of its own
	stdin io.Reader
	files map[string]file
	want  string
	slow  bool
}

// A file is some text, and then zeros that take no room on the disk.
type file struct {
	text  string
	bytes int64
}

func huge(head string) file { return file{head, 64 << 30} }

// savedTable is the metadata of a savepoint with one table of these regions.
func savedTable(regions string) file {
	body := fmt.Sprintf(`{"id":"a","tables":[{"table":"saved","uid":"%024d","regions":[%s]}]}`, 0, regions)
	return file{text: fmt.Sprintf(`{"format":1,"sha256":"%x","savepoint":%s}`, sha256.Sum256([]byte(body)), body)}
}

func badCommands() []badCommand {
	long := strings.Repeat
	oneChunk := func(bytes int) file {
		return savedTable(fmt.Sprintf(`{"start":"","chunks":[{"name":"c","rows":1,"bytes":%d,"sha256":"%064d"}]}`, bytes, 0))
	}
	chunkPath := fmt.Sprintf("s/_state_%.16x/c", sha256.Sum256([]byte(long("0", 24))))
	boundaries := []string{`{"start":""}`}
	for i := range 4000 {
		boundaries = append(boundaries, fmt.Sprintf(`{"start":"%0*d"}`, region.MaxKeyBytes, i))
	}
	const load, migrate = "load t --key id ", "migrate new "
	return []badCommand{
		{limit: "key", args: "get t " + long("k", 8193), want: "the limit is 8192"},
		{limit: "key", args: "locate t -", stdin: endless("", "k"), want: "the limit is 8192"},
		{limit: "key", args: "create new --splits-file f", files: map[string]file{"f": huge("")}, want: "the limit is 8192"},
		{limit: "key", args: load + "-", stdin: strings.NewReader("id\n" + long("k", 8193)), want: "the limit is 8192"},
		{limit: "row", args: "put t k --file v=-", stdin: endless("", "v"), want: "the limit is 1048576"},
		{limit: "row", args: load + "-", stdin: strings.NewReader("id,v\nk," + long("v", 1<<20)), want: "the limit is 1048576"},
		{limit: "row", args: migrate + "f", files: map[string]file{"f": {text: `{"k":[` + long("1,", 1<<20) + "1]}"}}, want: "the limit is 1048576"},
		{limit: "columns in a row", args: load + "-", stdin: strings.NewReader("id,v\nk" + long(",", 4<<20)), want: "the limit is 16384"},
		{limit: "columns in a row", args: load + "-", stdin: strings.NewReader(`{"id":1` + long(`,"v":1`, 1<<20) + "}"), want: "the limit is 16384"},
		{limit: "name of a column", args: load + "-", stdin: strings.NewReader("id," + long("n", 1025) + "\nk,v"), want: "the limit is 1024"},
		{limit: "any other name", args: "create " + long("n", 256), want: "the limit is 255"},
		{limit: "any other name", args: "user create " + long("n", 256), want: "the limit is 255"},
		{limit: "regions of a new table", args: "create new --regions 10000001", want: "1 to 10000000 regions"},
		{limit: "split keys of a new table", args: "create new --splits-file -", stdin: endless("", "sixteen-byte-key\n"), want: "the limit is 31MiB"},
		{
			limit: "split keys of a new table", args: "savepoint restore s", want: "over the limit of 32505856 bytes",
			files: map[string]file{"s/_metadata": savedTable(strings.Join(boundaries, ","))},
		},
		{limit: "record of `load`", args: load + "-", stdin: endless("id,v\nk,", "v"), want: "the limit is 8388608"},
		{limit: "record of `load`", args: load + "f", files: map[string]file{"f": huge(`{"id":"`)}, want: "the limit is 8388608"},
		{limit: "record of `load`", args: load + "f", files: map[string]file{"f": huge("id,v\nk,\"" + long(long("v", 99)+"\n", 100_000))}, want: "the limit is 8388608"},
		{limit: "depth of JSON", args: load + "-", stdin: strings.NewReader(`{"id":` + long("[", 4<<20)), want: "the limit is 256"},
		{limit: "depth of JSON", args: migrate + "f", files: map[string]file{"f": {text: long(`{"a":`, 1<<20)}}, want: "the limit is 256"},
		{limit: "file of `migrate`", args: migrate + "f", files: map[string]file{"f": huge("{")}, want: "the limit is 1073741824"},
		{limit: "file of `migrate`", args: migrate + "/dev/stdin", stdin: endless("{", " "), want: "the limit is 1073741824", slow: true},
		{limit: "entries of `migrate`", args: migrate + "f", files: map[string]file{"f": {text: "{" + long("1:1,", 10_000_000) + "1:1}"}}, want: "the limit is 10000000"},
		{limit: "savepoint's `_metadata`", args: "savepoint restore s", files: map[string]file{"s/_metadata": huge("{")}, want: "at most 1073741824 bytes"},
		{limit: "savepoint's chunk", args: "savepoint restore s", files: map[string]file{"s/_metadata": oneChunk(1 << 30)}, want: "the limit is 16777216"},
		{limit: "savepoint's chunk", args: "savepoint restore s", files: map[string]file{"s/_metadata": oneChunk(9), chunkPath: huge("")}, want: "at most 16777216 bytes"},
		{limit: "token", args: "tables --token-file f", files: map[string]file{"f": {text: long("t", 4097)}}, want: "the limit is 4096"},
		{limit: "file of a token, certificates or a key", args: "tables --token-file /dev/stdin", stdin: endless("", "t"), want: "the limit of 4 MiB"},
		{limit: "file of a token, certificates or a key", args: "tables --tls-ca f", files: map[string]file{"f": huge("")}, want: "the limit of 4 MiB"},
		{limit: "`--cluster`, `--zk`", args: "tables --cluster " + long("127.0.0.1:0,", 400), want: "at most 4096 bytes"},
		{limit: "`--cluster`, `--zk`", args: "tables --cluster zk://127.0.0.1:0/" + long("p", 4096), want: "at most 4096 bytes"},
		{limit: "`--servers`", args: "standalone --listen=127.0.0.1:0 --http= --servers 65", want: "from 1 to 64"},
		{limit: "session timeout", args: "standalone --listen=127.0.0.1:0 --http= --session-timeout 11m", want: "from 100ms to 10m0s"},
	}
}

func (c badCommand) check(t *testing.T, s server) {
	if c.slow {
		skipUnlessSlow(t)
	}
	cmd := capped(t.Context(), memoryCap(commandMiB), strings.Fields(c.args)...)
	cmd.Dir, cmd.Stdin, cmd.Env = t.TempDir(), c.stdin, append(cmd.Env, "ROOTMETA_CLUSTER="+s.address)
	for name, f := range c.files {
		path := filepath.Join(cmd.Dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(f.text), 0o600))
		must(t, os.Truncate(path, max(f.bytes, int64(len(f.text)))))
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), c.want) || strings.Count(string(out), "\n") != 1 || len(out) > 500 {
		t.Errorf("rootmeta %.60s: %v: %.600s\nwant status 2, and one short line with %q", c.args, err, out, c.want)
	}
}
