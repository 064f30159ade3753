package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/app/cli"
	"github.com/rootmeta/rootmeta/internal/method"
)

// This program runs itself again in one of these roles.
const (
	roleVariable = "BENCH_ROLE"
	roleProfiled = "rootmeta"
	roleOwn      = "own"
	roleEmpty    = "empty"
	roleObjects  = "objects"
)

const profilerTimeout = 10 * time.Second

// profiled makes each turn of a side write CPU profiles, if they were asked for, as
// SUITE-NAME-PROCESS.TURN.pprof: of this process, the "client", and of every rootmeta process that
// lives to the end of the turn. Setting up, and the peers' turns, stay out of them.
func (t *trial) profiled(name string, s side) side {
	if t.profiles == "" {
		return s
	}
	return func() (float64, error) {
		t.turns++
		t.profiling = filepath.Join(t.profiles, t.suite+"-"+strings.ReplaceAll(name, " ", "-"))
		var own recorder
		if err := errors.Join(t.tellProfilers(), own.record(t.profileOf("client", os.Getpid()))); err != nil {
			return 0, err
		}
		figure, err := s()
		t.profiling = ""
		return figure, errors.Join(err, own.record(""), t.tellProfilers())
	}
}

// profileOf returns where a process should be writing its profile now, or "" for nowhere.
func (t *trial) profileOf(process string, pid int) string {
	if t.profiling == "" {
		return ""
	}
	return fmt.Sprintf("%s-%s.%d-%d.pprof", t.profiling, process, t.turns, pid)
}

func (t *trial) tellProfilers() error {
	for _, p := range t.processes {
		if err := t.tellProfiler(p); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) tellProfiler(p *process) error {
	if p.profiler == nil {
		return nil
	}
	path := t.profileOf(p.name, p.cmd.Process.Pid)
	if p.signalled || p.ended() {
		if p.signalled && p.profiler.path != "" { // It was cut short, and holds nothing.
			path, p.profiler.path = p.profiler.path, ""
			return os.Remove(path)
		}
		return nil
	}
	if err := p.profiler.record(path); err != nil {
		return fmt.Errorf("profiling %s: %w", p.name, err)
	}
	return nil
}

// A profiler steers a child's recorder: it sends a path as a line, and gets a byte back.
type profiler struct {
	orders, replies *os.File
	path            string
}

func (p *profiler) record(path string) error {
	if path == p.path {
		return nil
	}
	p.path = path
	_, err := fmt.Fprintln(p.orders, path)
	if err = errors.Join(err, p.replies.SetReadDeadline(time.Now().Add(profilerTimeout))); err == nil {
		_, err = p.replies.Read(make([]byte, 1))
	}
	return err
}

// startProfiled runs the rootmeta command inside a copy of this program.
func (t *trial) startProfiled(env, args []string) (*process, error) {
	childOrders, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childOrders.Close()
	replies, childReplies, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	defer childReplies.Close()
	t.cleanup(func() { _, _ = orders.Close(), replies.Close() })
	cmd, err := self(roleProfiled, args...)
	if err != nil {
		return nil, err
	}
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, env...), []*os.File{childOrders, childReplies}
	p, err := t.start(args[0], cmd)
	if err != nil {
		return nil, err
	}
	p.profiler = &profiler{orders: orders, replies: replies}
	return p, t.tellProfiler(p)
}

func self(role string, args ...string) (*exec.Cmd, error) {
	path, err := os.Executable()
	cmd := exec.Command(path, args...)
	cmd.Env = []string{roleVariable + "=" + role}
	return cmd, err
}

// runProfiled is the other end of [trial.startProfiled].
func runProfiled() int {
	var handlers method.Set
	if os.Getenv(objectsVariable) != "" {
		handlers, _ = method.NewSet(allHandlers) // Their names are sound.
	}
	var r recorder
	go func() {
		replies := os.NewFile(4, "replies")
		for orders := bufio.NewScanner(os.NewFile(3, "orders")); orders.Scan(); {
			if err := r.record(orders.Text()); err != nil {
				fail(err)
			}
			fmt.Fprintln(replies)
		}
	}()
	status := cli.Main(handlers)
	if err := r.record(""); err != nil {
		fail(err)
	}
	return status
}

// A recorder writes this process's CPU profile.
type recorder struct {
	mu   sync.Mutex
	file *os.File
}

// record finishes any profile, and begins one at path unless that is empty.
func (r *recorder) record(path string) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		pprof.StopCPUProfile()
		err, r.file = r.file.Close(), nil
	}
	if err != nil || path == "" {
		return err
	}
	if r.file, err = os.Create(path); err != nil {
		return err
	}
	return pprof.StartCPUProfile(r.file)
}
