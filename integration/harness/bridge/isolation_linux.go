package bridge

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// isolatedVariable marks the run of a test that is inside namespaces made for it. It names the mount namespace outside.
const isolatedVariable = "ROOTMETA_TEST_ISOLATED"

// Isolated reports whether this process has a network and mounts of its own, from [RunIsolated].
func Isolated() bool {
	outside := os.Getenv(isolatedVariable)
	return strings.HasPrefix(outside, "mnt:") && outside != mountNamespace()
}

func mountNamespace() string {
	name, _ := os.Readlink("/proc/self/ns/mnt")
	return name
}

// isolation starts a process in an empty network and with mounts of its own, which it has the right to configure.
func isolation() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

// ip runs commands of iproute2 in the calling thread's network namespace, or as attributes say.
func ip(ctx context.Context, attributes *syscall.SysProcAttr, commands ...string) error {
	path, err := exec.LookPath("ip")
	if err != nil {
		path = "/sbin/ip" // Only root has it on PATH.
	}
	cmd := exec.CommandContext(ctx, path, "-batch", "-")
	cmd.Stdin, cmd.SysProcAttr = strings.NewReader(strings.Join(commands, "\n")+"\n"), attributes
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, bytes.TrimSpace(out))
	}
	return nil
}

// Try returns why a [Bridge] cannot be built on this machine, if it cannot.
func Try(ctx context.Context) error {
	return ip(ctx, isolation(), "link add hub type bridge", "link add near master hub type veth peer name far")
}

// RunIsolated runs the calling test again, with some flags, in a process that is [Isolated].
func RunIsolated(t *testing.T, flags ...string) {
	pattern, depth := "^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$", strings.Count(t.Name(), "/")+1
	if asked := strings.SplitN(flag.Lookup("test.run").Value.String(), "/", depth+1); len(asked) > depth {
		pattern += "/" + asked[depth]
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self, append([]string{"-test.v", "-test.run", pattern}, flags...)...)
	if deadline, ok := t.Deadline(); ok { // It should be the one to time out, and show what it waits for.
		cmd.Args = append(cmd.Args, "-test.timeout", (time.Until(deadline) * 19 / 20).String())
	}
	var output strings.Builder
	cmd.Stdout = io.MultiWriter(&output, t.Output())
	cmd.Stderr, cmd.SysProcAttr = cmd.Stdout, isolation()
	cmd.Env = append(os.Environ(), isolatedVariable+"="+mountNamespace())

	runtime.LockOSThread() // The process is killed when the thread that started it ends.
	defer runtime.UnlockOSThread()
	must(t, cmd.Run())
	if strings.Contains(output.String(), "--- SKIP") {
		t.SkipNow()
	}
}
