package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const logTailBytes = 2 << 10

// A process is a child that ends with its scope, or with this program however that ends.
type process struct {
	name     string
	cmd      *exec.Cmd
	began    time.Time
	log      string
	profiler *profiler // nil unless it takes profiles

	ready   chan struct{} // closed at its first line of output, after these two are set
	line    []byte
	readyAt time.Time

	exited    chan struct{} // closed after these two are set
	err       error
	lastWords []byte
	signalled bool
}

// start runs cmd with none of the caller's settings for rootmeta, etcd or PostgreSQL.
func (t *trial) start(name string, cmd *exec.Cmd) (*process, error) {
	p := &process{name: name, cmd: cmd, log: t.newPath(name + ".log"), ready: make(chan struct{}), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "ROOTMETA_") || strings.HasPrefix(v, "ETCD_") || strings.HasPrefix(v, "PG")
	})
	cmd.Env = slices.Concat(inherited, []string{"TMPDIR=" + t.dir}, cmd.Env)
	cmd.Stdout, cmd.Stderr = p, log
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The child is killed when the thread that started it ends.
		defer close(p.exited)
		p.began = time.Now()
		err := cmd.Start()
		if started <- err; err == nil {
			p.err = cmd.Wait()
			p.lastWords = p.logTail()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	t.processes = append(t.processes, p)
	t.cleanup(p.kill)
	return p, nil
}

// Write takes the child's standard output, and keeps the first line.
func (p *process) Write(output []byte) (int, error) {
	if p.readyAt.IsZero() {
		part, _, complete := bytes.Cut(output, []byte("\n"))
		if p.line = append(p.line, part...); complete {
			p.readyAt = time.Now()
			close(p.ready)
		}
	}
	return len(output), nil
}

// address waits for the line "ready HOST:PORT".
func (p *process) address(ctx context.Context) (string, error) {
	select {
	case <-p.ready:
		return strings.TrimPrefix(string(p.line), "ready "), nil
	case <-p.exited:
		return "", p.failure()
	case <-ctx.Done():
		return "", fmt.Errorf("%s is not ready: %w; its log ends:\n%s", p.name, ctx.Err(), p.logTail())
	}
}

// listening waits until the process accepts connections, so that no client's backoff is timed.
func (p *process) listening(ctx context.Context, address string) error {
	return await(ctx, p.name+" to listen", pollEvery, func() (bool, error) {
		if p.ended() {
			return false, p.failure()
		}
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return err == nil && conn.Close() == nil, nil
	})
}

func (p *process) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) signal(s syscall.Signal) {
	if !p.ended() {
		p.signalled = true
		_ = p.cmd.Process.Signal(s) // It fails only if the process has just ended.
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// stop asks the process to end, and waits for that.
func (p *process) stop(ctx context.Context) error {
	p.signal(syscall.SIGTERM)
	return p.wait(ctx)
}

func (p *process) wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s has not ended: %w", p.name, ctx.Err())
	}
}

func (p *process) peakBytes() (float64, error) {
	peak := procBytes(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), "VmHWM")
	if peak == 0 {
		return 0, fmt.Errorf("cannot read the peak memory of %s", p.name)
	}
	return peak, nil
}

// cpuSeconds returns the processor time that it has used so far.
func (p *process) cpuSeconds() (float64, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	const userField, ticksASecond = 11, 100 // counting from the field after the program's name
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[userField:], " "), &user, &system)
	return (user + system) / ticksASecond, err
}

func (p *process) logTail() []byte {
	log, _ := os.ReadFile(p.log) // It only adds to another error.
	return bytes.Clone(bytes.TrimSpace(log[max(0, len(log)-logTailBytes):]))
}

// failure is for a process that has ended. It is reported once.
func (p *process) failure() error {
	p.signalled = true
	return fmt.Errorf("%s ended (%v); its log ends:\n%s", p.name, p.cmd.ProcessState, p.lastWords)
}

// casualties describes the children that failed by themselves.
func (t *trial) casualties() (err error) {
	for _, p := range t.processes {
		if p.ended() && p.err != nil && !p.signalled {
			err = errors.Join(err, p.failure())
		}
	}
	return err
}

// freeAddresses returns loopback addresses that nothing listens on just now.
func freeAddresses(ctx context.Context, n int) (addresses []string, err error) {
	for range n {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Only at the end, so that the addresses differ.
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// build compiles a program, once a run, and returns its path.
func (t *trial) build(ctx context.Context, name, pkg string) (string, error) {
	path := filepath.Join(t.dir, name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	_, err := goCommand(ctx, "build", "-o", path, pkg)
	return path, err
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // as in start
	defer runtime.UnlockOSThread()
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(out)), nil
}
