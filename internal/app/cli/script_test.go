package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

// TestTranscripts runs testdata/*.txtar. Besides testscript's own commands, they have:
//
//	start ARGS...           run a server until it is ready, and point ROOTMETA_CLUSTER at it
//	halt                    stop it, as SIGTERM does
//	rootmeta ARGS... [<F]   run a command that must exit 0, with the file F as its input
//	exits N ARGS... [<F]    run a command that must exit N, with one line on standard error
//	await PATTERN ARGS...   run a command again until its output matches
//	capture FIELD VAR...    set each VAR to FIELD of the next line of the last JSON output
//	bytes FILE TEXT [N]     write N copies of a Go string literal's bytes
func TestTranscripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			address, err := silentPort(env.Defer)
			env.Setenv("SILENT", address)
			env.Setenv("ROOTMETA_CLUSTER", address)
			env.Values[haltKey{}] = new(func())
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start":    startServer,
			"halt":     func(ts *testscript.TestScript, _ bool, _ []string) { (*ts.Value(haltKey{}).(*func()))() },
			"rootmeta": func(ts *testscript.TestScript, _ bool, args []string) { runInScript(ts, "0", args) },
			"exits":    func(ts *testscript.TestScript, _ bool, args []string) { runInScript(ts, args[0], args[1:]) },
			"await":    await,
			"capture":  capture,
			"bytes":    writeBytes,
		},
	})
}

type haltKey struct{}

// silentPort returns the address of a port that is held, and never answers.
func silentPort(cleanUp func(func())) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	cleanUp(func() { _ = listener.Close() })
	return listener.Addr().String(), nil
}

func runInScript(ts *testscript.TestScript, want string, args []string) {
	var stdin string
	if n := len(args) - 1; n >= 0 && strings.HasPrefix(args[n], "<") {
		stdin, args = ts.ReadFile(args[n][1:]), args[:n]
	}
	var stderr strings.Builder
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // So that a hang names its line.
	defer cancel()
	status := Run(ctx, args, Environment{Stdin: strings.NewReader(stdin), Stdout: ts.Stdout(), Stderr: io.MultiWriter(ts.Stderr(), &stderr), Getenv: ts.Getenv})
	if strconv.Itoa(status) != want {
		ts.Fatalf("exit status %d, want %s", status, want)
	}
	if status != exitDone && strings.Count(stderr.String(), "\n") != 1 {
		ts.Fatalf("the error is not one line")
	}
}

// handlersFor makes the server of a script that sets OBJECTS or SENDERS a program with a table of them.
func handlersFor(getenv func(string) string) (set method.Set) {
	if table := getenv("SENDERS"); table != "" {
		set, _ = method.NewSet(senders(table))
	}
	if table := getenv("OBJECTS"); table != "" {
		set, _ = method.NewSet([]object.Handler{object.NewMethod[int, int](table, "add").Handle(func(_ context.Context, o *object.Object, n int) (int, error) {
			count := object.Value[int](o, "count")
			if count.Set(count.Get() + n); count.Get() < 0 {
				return 0, &object.Error{Code: "overdrawn", Message: "it would be \x1b[1mnegative", Kind: region.ErrInvalid}
			}
			if n == 0 {
				panic("nothing to add")
			}
			return count.Get(), nil
		})})
	}
	return set
}

// launch runs a command in the background. Calling interrupt ends it, and returns its exit status.
func launch(args []string, stdin io.Reader, stderr io.Writer, getenv func(string) string) (stdout *bufio.Reader, interrupt func() int) {
	ctx, cancel := context.WithCancel(context.Background())
	r, w := io.Pipe()
	var status int
	go func() {
		status = Run(ctx, args, Environment{Stdin: stdin, Stdout: w, Stderr: stderr, Getenv: getenv, Handlers: handlersFor(getenv)})
		_ = w.Close()
	}()
	return bufio.NewReader(r), func() int {
		cancel()
		_, _ = io.Copy(io.Discard, r)
		return status
	}
}

func startServer(ts *testscript.TestScript, _ bool, args []string) {
	log, err := os.Create(ts.MkAbs("server.log"))
	ts.Check(err)
	stdout, interrupt := launch(slices.Concat(args, []string{"--listen", "127.0.0.1:0"}), nil, log, ts.Getenv)
	ts.Defer(func() {
		interrupt()
		_ = log.Close()
	})
	*ts.Value(haltKey{}).(*func()) = func() {
		if status := interrupt(); status != exitDone {
			ts.Fatalf("the server exited %d:\n%s", status, ts.ReadFile("server.log"))
		}
	}
	line, _ := stdout.ReadString('\n')
	address, ready := strings.CutPrefix(strings.TrimSpace(line), "ready ")
	if !ready {
		ts.Fatalf("the server printed %q:\n%s", line, ts.ReadFile("server.log"))
	}
	ts.Setenv("ROOTMETA_CLUSTER", address)
}

func await(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for pattern := regexp.MustCompile(args[0]); ; {
		var output strings.Builder
		if Run(ctx, args[1:], Environment{Stdout: &output, Stderr: &output, Getenv: ts.Getenv}) == exitDone && pattern.MatchString(output.String()) {
			_, _ = io.WriteString(ts.Stdout(), output.String())
			return
		}
		if wait.Sleep(ctx, 10*time.Millisecond) != nil {
			ts.Fatalf("the output is still:\n%s", &output)
		}
	}
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	lines := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout")))
	for _, name := range args[1:] {
		var record map[string]json.RawMessage
		ts.Check(lines.Decode(&record))
		ts.Setenv(name, strings.Trim(string(record[args[0]]), `"`))
	}
}

func writeBytes(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + args[1] + `"`)
	ts.Check(err)
	if len(args) > 2 {
		n, err := strconv.Atoi(args[2])
		ts.Check(err)
		text = strings.Repeat(text, n)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}
