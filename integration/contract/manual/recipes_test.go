package manual

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
)

// follow types the sh blocks of a page, after a preface, into one shell that stops at the first failure. Like a reader, it waits
// for each server that a block starts. It returns all that was printed. Each port is replaced with a free one.
func follow(t *testing.T, page, preface string, places map[string]string) string {
	dir, bin := t.TempDir(), t.TempDir()
	_, err := fleet.Build(t.Context(), bin)
	shell := exec.CommandContext(t.Context(), "bash", "-e")
	in, inErr := shell.StdinPipe()
	out, outErr := shell.StdoutPipe()
	shell.Dir, shell.Stderr, shell.Env = dir, shell.Stdout, append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "TMPDIR="+dir)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := errors.Join(err, inErr, outErr, shell.Start()); err != nil {
		t.Fatal(err)
	}
	end := func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	defer func() {
		end()
		_ = shell.Wait() // It has been killed.
	}()
	defer time.AfterFunc(harness.Patience, end).Stop()

	var printed strings.Builder
	lines := bufio.NewScanner(out)
	for _, b := range append([]block{{"sh", "trap 'kill -9 0' EXIT\n" + preface}}, blocks(t, filepath.Join(top, page))...) {
		if b.language != "sh" {
			continue
		}
		text := regexp.MustCompile(`127\.0\.0\.1:\d+|s3://metadata|s3://backups|sleep 10`).ReplaceAllStringFunc(b.text, func(place string) string {
			if places[place] == "" {
				places[place] = fixture.FreeAddress(t)
			}
			return places[place]
		})
		_, _ = fmt.Fprintf(in, "%s\necho; echo typed\n", text) // If the shell has gone, its output ends.
		for awaited := 1 + strings.Count(text, " &\n"); awaited > 0; {
			if !lines.Scan() {
				t.Fatalf("%s: this failed:\n%s\nafter:\n%s", page, text, &printed)
			}
			if printed.WriteString(lines.Text() + "\n"); lines.Text() == "typed" || strings.HasPrefix(lines.Text(), "ready ") {
				awaited--
			}
		}
	}
	return printed.String()
}

func expectStory(t *testing.T, printed, story string) {
	t.Helper()
	if !regexp.MustCompile("(?s)" + story).MatchString(printed) {
		t.Errorf("want %s in:\n%s", story, printed)
	}
}

func TestTheTutorial(t *testing.T) {
	t.Parallel()
	printed := follow(t, "docs/tutorial.md", "", map[string]string{"127.0.0.1:2181": fixture.ZooKeeper(t).Hosts()[0]})
	expectStory(t, printed, `\nhealthy.*-ROOT-.*\.META\..*green.*failover.*no faults`)
}

func TestTheExampleOfTheHTTPAPI(t *testing.T) {
	t.Parallel()
	fixture.Program(t, "curl")
	expectStory(t, follow(t, "docs/other-languages.md", "", map[string]string{}), `"colour":"green"`)
}

func TestTheDrills(t *testing.T) {
	zooKeeper := fixture.ZooKeeper(t).Hosts()[0]
	_, bucket := fixture.MinIO(t)
	printed := follow(t, "docs/operations.md", `
		export ROOTMETA_CLUSTER=127.0.0.1:7600 ROOTMETA_TOKEN_FILE=$PWD/secret ROOTMETA_LOG_LEVEL=error
		echo the first secret > secret
		rootmeta standalone --listen $ROOTMETA_CLUSTER --servers 1 &
		rootmeta health --wait
		rootmeta create orders && rootmeta put orders k v=1 && rootmeta user create billing
	`, map[string]string{"127.0.0.1:2181": zooKeeper, "s3://metadata": "s3://" + bucket, "s3://backups": "s3://" + bucket + "/elsewhere", "sleep 10": "sleep 3"})
	expectStory(t, printed, `saved 1 table, 0 views and 1 row.*saved 1 table.*-last\n.*user billing: the saved token.*no faults.*\nhealthy.*user rotate +billing +ok.*set +orders +ok.*\nhealthy`)
}
