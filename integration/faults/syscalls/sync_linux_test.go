package syscalls

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/store"
)

// rootVariable makes the test binary write to a store there, and run no test.
const rootVariable = "ROOTMETA_TEST_TRACED_STORE"

// writers are what it may then do, by its argument.
var writers = map[string]func(ctx context.Context, root string) error{"alone": write, "shared": writeShared, "claim": claim}

// strace counts the calls of each thread apart, so the writer stays on the first.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	if root := os.Getenv(rootVariable); root != "" {
		if err := writers[os.Args[1]](context.Background(), root); err != nil {
			fmt.Println(err)
		}
		return
	}
	os.Exit(m.Run())
}

// write says when each call has returned, which puts that moment in the trace.
func write(ctx context.Context, root string) error {
	files, err := store.OpenDirectory(root)
	if err != nil {
		return err
	}
	fmt.Println("opened")
	if err := files.Create(ctx, "table/shard/journal", []byte("a")); err != nil {
		return err
	}
	fmt.Println("created")
	if err := files.WriteAt(ctx, "table/shard/journal", 1, []byte("b"), 0); err != nil {
		return err
	}
	fmt.Println("appended")
	if err := files.Create(ctx, "table/shard/journal", nil); !errors.Is(err, os.ErrExist) {
		return fmt.Errorf("creating it again: %w", err)
	}
	fmt.Println("lost the race")
	return nil
}

var (
	said      = regexp.MustCompile(`^write\(1<.*>, "(.*)\\n"`)
	onFile    = regexp.MustCompile(`^(\w+)\(.*[<"]DIR/?([^>"]*)[>"].* = \d+$`)
	thread    = regexp.MustCompile(`^\d+ +`)
	temporary = regexp.MustCompile(`\.tmp-\w+`)
)

// trace returns what write did to its files, and what it printed.
func trace(t *testing.T, options ...string) (calls []string, printed string) {
	t.Helper()
	return traceIn(t, tempDir(t), "alone", options...)
}

func tempDir(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// traceIn is trace for any writer, whose store is below dir.
func traceIn(t *testing.T, dir, writer string, options ...string) (calls []string, printed string) {
	t.Helper()
	fixture.SkipIfShort(t)
	if _, err := exec.LookPath("strace"); err != nil {
		fixture.Missing(t, "strace")
	}
	log := filepath.Join(dir, "trace")
	// Go preempts with signals. If strace reported one, it would cut in two the line of another thread's call.
	always := []string{"-o", log, "-y", "-e", "signal=none", "-e", "trace=write,pwrite64,fsync,fdatasync,linkat"}
	cmd := exec.CommandContext(t.Context(), "strace", slices.Concat(always, options, []string{os.Args[0], writer})...)
	cmd.Env = append(os.Environ(), rootVariable+"="+filepath.Join(dir, "store"), "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("strace: %v\n%s", err, out)
	}
	text, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("strace wrote:\n%s", text)
	for line := range strings.SplitSeq(strings.ReplaceAll(string(text), dir, "DIR"), "\n") {
		line = thread.ReplaceAllString(line, "")
		if m := said.FindStringSubmatch(line); m != nil {
			calls = append(calls, "-- "+m[1])
		} else if m := onFile.FindStringSubmatch(line); m != nil {
			calls = append(calls, m[1]+" /"+temporary.ReplaceAllString(m[2], "temporary"))
		}
	}
	return calls, string(out)
}

func TestADirectorySyncsBytesAndNamesBeforeItAnswers(t *testing.T) {
	got, _ := trace(t)
	want := []string{
		"fsync /",
		"-- opened",
		"write /store/table/shard/temporary",
		"fsync /store/table/shard/temporary",
		"linkat /store/table/shard/journal",
		"fsync /store/table/shard",
		"fsync /store/table",
		"fsync /store",
		"-- created",
		"pwrite64 /store/table/shard/journal",
		"fdatasync /store/table/shard/journal",
		"-- appended",
		"write /store/table/shard/temporary",
		"fsync /store/table/shard/temporary",
		"fsync /store/table/shard",
		"-- lost the race",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("system calls (-want +got):\n%s", diff)
	}
}

func TestEverySyncThatFailsFailsItsCall(t *testing.T) {
	for _, c := range []struct {
		call     string
		nth      int
		returned string
	}{
		{"fsync", 1, ""},
		{"fsync", 2, "opened\n"},
		{"fsync", 3, "opened\n"},
		{"fsync", 4, "opened\n"},
		{"fsync", 5, "opened\n"},
		{"fdatasync", 1, "opened\ncreated\n"},
	} {
		_, printed := trace(t, "-e", fmt.Sprintf("inject=%s:error=EIO:when=%d", c.call, c.nth))
		if rest, ok := strings.CutPrefix(printed, c.returned); !ok || strings.Count(rest, "\n") != 1 || !strings.Contains(rest, "input/output error") {
			t.Errorf("when %s number %d fails, the writer says:\n%s", c.call, c.nth, printed)
		}
	}
}

func claim(ctx context.Context, root string) error {
	files, err := store.OpenDirectory(root)
	if err != nil {
		return err
	}
	return files.CreateUnsynced(ctx, "claim", []byte("a"))
}

func TestACreateOnAFullDiskLeavesNoFile(t *testing.T) {
	dir := tempDir(t)
	file := filepath.Join(dir, "store", "claim")
	_, printed := traceIn(t, dir, "claim", "-P", file, "-e", "inject=write:error=ENOSPC")
	if _, err := os.Stat(file); !errors.Is(err, os.ErrNotExist) || !strings.Contains(printed, "no space left") {
		t.Errorf("the writer says %q, and looking for its file gives %v", printed, err)
	}
}
