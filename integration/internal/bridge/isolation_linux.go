package partition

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

// isolatedVariable marks the run of a test that is inside a network namespace made for it.
const isolatedVariable = "ROOTMETA_TEST_ISOLATED"

func isolated() bool { return os.Getenv(isolatedVariable) != "" }

// isolation starts a process in an empty network, which it has the right to configure.
func isolation() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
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

// tryNamespaces returns why a [bridge] cannot be built on this machine, if it cannot.
func tryNamespaces(ctx context.Context) error {
	return ip(ctx, isolation(), "link add hub type bridge", "link add near master hub type veth peer name far")
}

// runIsolated runs the calling test again, in a process that has an empty network to itself.
func runIsolated(t *testing.T) {
	pattern := "^" + t.Name() + "$"
	if _, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok {
		pattern += "/" + subtests
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.run", pattern)
	if deadline, ok := t.Deadline(); ok { // It should be the one to time out, and show what it waits for.
		cmd.Args = append(cmd.Args, "-test.timeout", (time.Until(deadline) * 19 / 20).String())
	}
	var output strings.Builder
	cmd.Stdout = io.MultiWriter(&output, t.Output())
	cmd.Stderr, cmd.SysProcAttr = cmd.Stdout, isolation()
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", programVariable+"="+program)

	runtime.LockOSThread() // The process is killed when the thread that started it ends.
	defer runtime.UnlockOSThread()
	must(t, cmd.Run())
	if strings.Contains(output.String(), "--- SKIP") {
		t.SkipNow()
	}
}
