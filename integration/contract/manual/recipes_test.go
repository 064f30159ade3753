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

// follow types the sh blocks of some pages, with spaces between their names, into one shell that stops at the first failure. The preface
// goes first. Like a reader, it saves a whole program as main.go, and waits for each server that a block starts. It returns all that was
// printed. Each port is replaced with a free one.
func follow(t *testing.T, pages, preface string, places map[string]string) string {
	dir, bin := t.TempDir(), t.TempDir()
	_, err := fleet.Build(t.Context(), bin)
	shell := exec.CommandContext(t.Context(), "bash", "-e")
	in, inErr := shell.StdinPipe()
	out, outErr := shell.StdoutPipe()
	shell.Dir, shell.Stderr, shell.Env = dir, shell.Stdout, append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "TMPDIR="+t.TempDir())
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

	steps := []block{{"sh", "trap 'kill -9 0' EXIT\n" + preface}}
	for page := range strings.FieldsSeq(pages) {
		steps = append(steps, blocks(t, filepath.Join(top, page))...)
	}
	places["~/rootmeta"], err = filepath.Abs(top)
	harness.Must(t, err)

	var printed strings.Builder
	lines := bufio.NewScanner(out)
	for _, b := range steps {
		if b.isProgram() {
			harness.Must(t, os.WriteFile(filepath.Join(dir, "main.go"), []byte(b.text), 0o600))
		}
		if b.language != "sh" {
			continue
		}
		text := regexp.MustCompile(`127\.0\.0\.1:\d+|s3://metadata|s3://backups|sleep 10|~/rootmeta`).ReplaceAllStringFunc(b.text, func(place string) string {
			if places[place] == "" {
				places[place] = fixture.FreeAddress(t)
			}
			return places[place]
		})
		_, _ = fmt.Fprintf(in, "%s\necho; echo typed\n", text) // If the shell has gone, its output ends.
		for awaited := 1 + strings.Count(text, " &\n"); awaited > 0; {
			if !lines.Scan() {
				t.Fatalf("%s: this failed:\n%s\nafter:\n%s", pages, text, &printed)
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

func TestFromAnEmptyFolderToTheBankOnPostgreSQL(t *testing.T) {
	t.Parallel()
	database := fixture.Postgres(t)
	for _, b := range blocks(t, top+"/docs/bank.md") {
		if b.language == "sql" {
			for statement := range strings.Lines(b.text) { // CREATE DATABASE must be sent alone.
				database.SQL(statement)
			}
		}
	}
	// The default port may be taken. The modules are those that the checkout's own sums have vouched for.
	preface := "export ROOTMETA_LISTEN=127.0.0.1:7599 ROOTMETA_CLUSTER=127.0.0.1:7599 GOWORK=off GOSUMDB=off"
	places := map[string]string{"127.0.0.1:2181": fixture.ZooKeeper(t).Hosts()[0], "127.0.0.1:5432": database.Address()}
	printed := follow(t, "docs/objects.md docs/bank.md", preface, places)
	expectStory(t, printed, `\n2\n5\n.*\n100\n70\n.*\n70\n.*failover.*no faults`)
}

func TestTheExampleOfYourOwnServers(t *testing.T) {
	t.Parallel()
	fixture.Program(t, "curl")
	expectStory(t, follow(t, "docs/own-servers.md", "export ROOTMETA_CLUSTER=127.0.0.1:7600", map[string]string{}), `\n1\n.*\n2\n`)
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
