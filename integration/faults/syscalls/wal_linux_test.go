package syscalls

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/integration/harness/storetest"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/internal/store/wal"
)

// writeShared appends through a log to a file that is there already.
func writeShared(ctx context.Context, root string) error {
	disk, err := store.OpenDirectory(root)
	if err != nil {
		return err
	}
	files, err := storetest.OpenCrowded(ctx, disk)
	if err != nil {
		return err
	}
	fmt.Println("opened")
	if err := files.WriteAt(ctx, "journal", 1, []byte("b"), 0); err != nil {
		return err
	}
	fmt.Println("appended")
	if err := files.Close(); err != nil {
		return err
	}
	fmt.Println("closed")
	return nil
}

var logName = regexp.MustCompile(`wal/[A-Z0-9]+`)

// traceShared follows every thread. With -z, strace prints each call whole, when it has returned.
func traceShared(t *testing.T, dir string, options ...string) (calls []string, printed string) {
	t.Helper()
	calls, printed = traceIn(t, dir, "shared",
		append(options, "-f", "-z", "--quiet=all", "-e", "trace=write,pwrite64,fsync,fdatasync,linkat,unlinkat")...)
	for i := range calls {
		calls[i] = logName.ReplaceAllString(calls[i], "wal/log")
	}
	return slices.DeleteFunc(calls, func(call string) bool { return call == "unlinkat /store/wal/temporary" }), printed
}

func withJournal(t *testing.T) (dir, journal string) {
	dir = tempDir(t)
	disk, err := store.OpenDirectory(filepath.Join(dir, "store"))
	storetest.Must(t, err)
	storetest.Must(t, disk.Create(t.Context(), "journal", []byte("a")))
	return dir, filepath.Join(dir, "store", "journal")
}

var retirement = []string{"pwrite64 /store/journal", "fdatasync /store/journal", "unlinkat /store/wal/log"}

func TestALogIsSyncedBeforeAnAnswerAndItsFilesBeforeItIsDeleted(t *testing.T) {
	dir, _ := withJournal(t)
	got, _ := traceShared(t, dir)
	want := slices.Concat([]string{
		"-- opened",
		"pwrite64 /store/journal",
		"write /store/wal/temporary",
		"fsync /store/wal/temporary",
		"linkat /store/wal/log",
		"fsync /store/wal",
		"fsync /store",
		"pwrite64 /store/wal/log",
		"fdatasync /store/wal/log",
		"-- appended",
	}, retirement, []string{"-- closed"})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("system calls (-want +got):\n%s", diff)
	}
}

func TestAFailedSyncOfALogFailsItsWrite(t *testing.T) {
	for _, call := range []string{"fsync", "fdatasync"} {
		dir, _ := withJournal(t)
		_, printed := traceShared(t, dir, "-e", "inject="+call+":error=EIO")
		if strings.Contains(printed, "appended") || !strings.HasPrefix(printed, "opened\n") || !strings.Contains(printed, "input/output error") {
			t.Errorf("when %s fails, the writer says:\n%s", call, printed)
		}
	}
}

func TestALogOutlastsFailedSyncsOfItsFileAndIsThenReplayed(t *testing.T) {
	dir, journal := withJournal(t)
	for _, want := range []string{"opened\nappended\nclosed\n", "sync " + journal + ": input/output error\n"} {
		if _, printed := traceShared(t, dir, "-P", journal, "-e", "inject=fdatasync:error=EIO"); printed != want {
			t.Fatalf("the writer says %q, want %q", printed, want)
		}
		if logs, err := os.ReadDir(filepath.Join(dir, "store", wal.Dir)); len(logs) != 1 {
			t.Fatalf("the logs are %v, %v", logs, err)
		}
	}
	got, _ := traceShared(t, dir)
	if diff := cmp.Diff(retirement, got[:max(0, slices.Index(got, "-- opened"))]); diff != "" {
		t.Errorf("system calls before it had opened (-want +got):\n%s", diff)
	}
}
