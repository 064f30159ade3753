package limits

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
)

// The caps are on all writable memory, of which the stacks of threads and Go's runtime take a part.
// A process that passes its cap dies.
const (
	commandMiB = 384
	serverMiB  = 768
)

// binary has no race detector, whose own memory would count.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rootmeta-limits-")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		binary, err = fleet.Build(context.Background(), dir)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

// capped returns a command that runs rootmeta after the shell commands in limits.
func capped(ctx context.Context, limits string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", limits + ` && exec "$0" "$@"`, binary}, args...)...)
	cmd.Env = []string{"GOMAXPROCS=2", "TMPDIR=" + os.TempDir()} // More processors mean more stacks.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func memoryCap(mib int) string { return fmt.Sprintf("ulimit -s 1024 && ulimit -d %d", mib<<10) }

// A server is a standalone cluster in a process of its own.
type server struct {
	*client.Client
	address, log string
}

func startServer(t *testing.T, limits string, flags ...string) server {
	dir := t.TempDir()
	s := server{log: filepath.Join(dir, "log")}
	log, err := os.Create(s.log)
	must(t, err)
	defer log.Close()
	cmd := capped(t.Context(), limits, append([]string{"standalone", "--servers=1", "--listen=127.0.0.1:0", "--http=", "--data=" + dir}, flags...)...)
	cmd.Stderr = log
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // The end of the test's context has killed it.
			t.Logf("the server's log:\n%.6000s", s.logged(t))
		}
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	s.address = strings.TrimSpace(strings.TrimPrefix(line, "ready "))
	s.Client = harness.At(t, s.address).Client
	must(t, s.Admin().CreateTable(t.Context(), "t", client.TableSpec{}))
	s.put(t, "a")
	s.put(t, "b")
	return s
}

func (s server) logged(t *testing.T) string {
	text, err := os.ReadFile(s.log)
	must(t, err)
	return string(text)
}

func (s server) put(t *testing.T, key string) {
	t.Helper()
	must(t, errOf(s.Table("t").Put(t.Context(), key, map[string]string{"v": "1"})))
}

func (s server) awaitLog(t *testing.T, text string) {
	t.Helper()
	harness.Eventually(t, "the server to log "+text, func() bool { return strings.Contains(s.logged(t), text) })
}

// endless returns head, and then unit for ever.
func endless(head, unit string) io.Reader {
	return io.MultiReader(strings.NewReader(head), &repeater{text: strings.Repeat(unit, 1+(64<<10)/len(unit))})
}

type repeater struct {
	text string
	at   int
}

func (r *repeater) Read(p []byte) (int, error) {
	n := copy(p, r.text[r.at:])
	r.at = (r.at + n) % len(r.text)
	return n, nil
}
