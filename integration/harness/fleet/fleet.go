// Package fleet runs masters and region servers as separate processes, on loopback unless told
// otherwise, for tests that kill, freeze, restart and partition them.
package fleet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
)

// Build compiles the rootmeta command into a directory, and returns its path.
func Build(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "rootmeta")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/rootmeta/rootmeta/cmd/rootmeta").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building rootmeta: %w\n%s", err, out)
	}
	return binary, nil
}

// binaryVariable names a program that is built already.
const binaryVariable = "ROOTMETA_TEST_BINARY"

// BuildOnce is for a TestMain. It builds a program in a temporary directory, and passes it on to
// any test that runs itself again.
func BuildOnce(build func(ctx context.Context, dir string) (string, error)) (binary string, remove func()) {
	if binary = os.Getenv(binaryVariable); binary != "" {
		return binary, func() {}
	}
	dir, err := os.MkdirTemp("", "rootmeta-test-")
	if err == nil {
		binary, err = build(context.Background(), dir)
	}
	remove = func() { _ = os.RemoveAll(dir) }
	if err = errors.Join(err, os.Setenv(binaryVariable, binary)); err != nil {
		remove()
		log.Fatal(err)
	}
	return binary, remove
}

// A Fleet is the processes of one cluster. Its methods are for the test's own goroutine.
type Fleet struct {
	T      testing.TB
	Binary string
	// ZK and Store are given to every process, and then Flags.
	ZK, Store string
	Flags     []string
	// Env is added to the environment of each process.
	Env []string
	// LogDir, if set, keeps the logs. Otherwise a test that fails shows the end of each.
	LogDir string

	Processes []*Process
	launched  int
}

// A Process is one life of a master or a region server.
type Process struct {
	Role, Address string
	// LogFile holds its standard error.
	LogFile string

	cmd    *exec.Cmd
	ready  chan string
	exited chan struct{}
}

// Launch starts a process without waiting for it. Later flags override earlier ones.
func (f *Fleet) Launch(role string, flags ...string) *Process {
	f.T.Helper()
	return f.LaunchIn(func() error { return nil }, role, flags...)
}

// LaunchIn is Launch from a thread that enter has prepared, so that the process inherits, say, its
// network namespace. Nothing else runs on that thread afterwards.
func (f *Fleet) LaunchIn(enter func() error, role string, flags ...string) *Process {
	f.T.Helper()
	dir := f.T.TempDir()
	args := append([]string{role, "--zk", f.ZK, "--store", f.Store, "--listen", "127.0.0.1:0"}, f.Flags...)
	if role == "regionserver" {
		args = append(args, "--cache", filepath.Join(dir, "cache"))
	}
	p := &Process{Role: role, LogFile: filepath.Join(dir, "log"), ready: make(chan string, 1), exited: make(chan struct{})}
	if f.launched++; f.LogDir != "" {
		p.LogFile = filepath.Join(f.LogDir, fmt.Sprintf("%03d-%s.log", f.launched, role))
	}
	stderr, err := os.Create(p.LogFile)
	f.must(err)
	defer stderr.Close()
	p.cmd = exec.CommandContext(context.Background(), f.Binary, append(args, flags...)...)
	p.cmd.Stderr, p.cmd.Env, p.cmd.SysProcAttr = stderr, append(os.Environ(), f.Env...), dieWithParent()
	out, err := p.cmd.StdoutPipe()
	f.must(err)
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The process is killed when the thread that started it ends.
		defer close(p.exited)
		err := enter()
		if err == nil {
			err = p.cmd.Start()
		}
		if started <- err; err != nil {
			return
		}
		line, _ := bufio.NewReader(out).ReadString('\n')
		p.ready <- line
		_, _ = io.Copy(io.Discard, out)
		_ = p.cmd.Wait() // Wait reports the exit status.
	}()
	f.must(<-started)
	f.T.Cleanup(func() {
		if p.Kill(); f.T.Failed() && f.LogDir == "" {
			lines := strings.Split(p.Log(), "\n")
			f.T.Logf("the log of %s %s ends:\n%s", role, p.Address, strings.Join(lines[max(0, len(lines)-25):], "\n"))
		}
	})
	return p
}

// Start starts processes side by side, and returns them once all are ready.
func (f *Fleet) Start(masters, servers int) []*Process {
	f.T.Helper()
	var started []*Process
	for i := range servers + masters {
		role := "regionserver"
		if i >= servers {
			role = "master"
		}
		started = append(started, f.Launch(role))
	}
	f.Await(started...)
	return started
}

// Await waits for processes to be ready, and counts them among the fleet's.
func (f *Fleet) Await(processes ...*Process) {
	f.T.Helper()
	for _, p := range processes {
		select {
		case line := <-p.ready:
			address, ok := strings.CutPrefix(strings.TrimSpace(line), "ready ")
			if !ok {
				f.T.Fatalf("a %s did not start: %s", p.Role, p.Log())
			}
			p.Address, f.Processes = address, append(f.Processes, p)
		case <-time.After(harness.Patience):
			f.T.Fatalf("a %s is not ready after %v", p.Role, harness.Patience)
		}
	}
}

// Running returns the processes of a role, or with "" of any, that have not exited.
func (f *Fleet) Running(role string) []*Process {
	var running []*Process
	for _, p := range f.Processes {
		if !p.Exited() && (role == "" || p.Role == role) {
			running = append(running, p)
		}
	}
	return running
}

// At returns the running process at an address.
func (f *Fleet) At(address string) *Process {
	f.T.Helper()
	for _, p := range f.Running("") {
		if p.Address == address {
			return p
		}
	}
	f.T.Fatalf("nothing runs at %s", address)
	return nil
}

func (f *Fleet) must(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited reports whether the process has gone.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends the process a signal, unless it has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9, and returns once the process has gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Wait returns the exit status, or -1 if the process outlasts all patience or ends by a signal.
func (p *Process) Wait() int {
	select {
	case <-p.exited:
		return p.cmd.ProcessState.ExitCode()
	case <-time.After(harness.Patience):
		return -1
	}
}

// Log returns what the process has written to standard error.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogFile)
	return string(text)
}
