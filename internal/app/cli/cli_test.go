package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/region"
)

func noVariables(string) string { return "" }

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	newRoot := func() *cobra.Command { return (&program{out: newOutput(io.Discard)}).rootCommand() }
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			words := strings.Fields(line)
			if end := slices.IndexFunc(words, func(w string) bool { return w[0] != '\'' && strings.ContainsAny(w, "<>&|#") }); end >= 0 {
				words = words[:end]
			}
			if len(words) == 0 || words[0] != "rootmeta" {
				continue
			}
			root := newRoot()
			found, args, err := root.Find(shieldRoot(root, words[1:]))
			if err = errors.Join(err, found.ParseFlags(args), found.ValidateArgs(found.Flags().Args())); err != nil {
				t.Errorf("%s: %v", strings.TrimSpace(line), err)
			}
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(newRoot())
}

func TestExitStatusFollowsTheKind(t *testing.T) {
	for kind, want := range map[error]int{
		region.ErrNoRow: 1, region.ErrNoTable: 1, region.ErrExists: 1, region.ErrConflict: 1, errFaults: 1, region.ErrInvalid: 2,
		region.ErrUnavailable: 3, region.ErrDamaged: 3, region.ErrDenied: 3, io.EOF: 3, region.ErrUnknownOutcome: 4,
	} {
		var stderr strings.Builder
		p := &program{Environment: Environment{Stderr: &stderr}}
		if got := p.exit(t.Context(), region.Errorf(kind, "one\ntwo\x1b"), false); got != want || stderr.String() != "rootmeta: one; two\\x1B\n" {
			t.Errorf("%v: status %d and %q, want status %d", kind, got, &stderr, want)
		}
	}
}

func TestAClosedPipeEndsACommandQuietly(t *testing.T) {
	r, w, err := os.Pipe()
	if err = errors.Join(err, r.Close()); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	if status := Run(t.Context(), []string{"version"}, Environment{Stdout: w, Stderr: &stderr, Getenv: noVariables}); status != exitDone || stderr.Len() > 0 {
		t.Errorf("status %d and %q", status, &stderr)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	if status := Run(t.Context(), []string{"version"}, Environment{Stdin: nil, Stdout: w, Stderr: &stderr, Getenv: noVariables}); status != exitFailed {
		t.Errorf("any other failure to write gave status %d", status)
	}
}

func expectLine(t *testing.T, stdout *bufio.Reader, want string) string {
	t.Helper()
	for {
		line, err := stdout.ReadString('\n')
		if err != nil {
			t.Fatalf("the output ended before %s", want)
		}
		if strings.Contains(line, want) {
			return strings.TrimSpace(line)
		}
	}
}

func TestStreamingCommandsAnswerAtOnceAndStopQuietly(t *testing.T) {
	stdout, stop := launch([]string{"standalone", "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--servers", "1"}, nil, t.Output(), noVariables)
	defer stop()
	variables := map[string]string{"ROOTMETA_CLUSTER": strings.TrimPrefix(expectLine(t, stdout, "ready "), "ready ")}
	getenv := func(name string) string { return variables[name] }
	run := func(args ...string) {
		if status := Run(t.Context(), args, Environment{Stdin: nil, Stdout: io.Discard, Stderr: t.Output(), Getenv: getenv}); status != exitDone {
			t.Fatalf("%q exited %d", args, status)
		}
	}
	run("create", "t")
	run("create", "h")

	for name, script := range map[string]func(stdin io.Writer, stdout *bufio.Reader){
		"routes t --watch --json": func(_ io.Writer, stdout *bufio.Reader) {
			expectLine(t, stdout, `{"event":"route","table":"t"`)
			expectLine(t, stdout, `"event":"synced"`)
			run("split", "t", "m")
			expectLine(t, stdout, `"start":"m"`)
		},
		"history h --follow --json": func(_ io.Writer, stdout *bufio.Reader) {
			expectLine(t, stdout, `"event":"create"`)
			for _, key := range []string{"m", "s"} {
				run("split", "h", key)
				for range 2 { // Each daughter comes once, and nothing comes again.
					if line := expectLine(t, stdout, `"event"`); !strings.Contains(line, `"event":"split"`) || !strings.Contains(line, `:"`+key+`"`) {
						t.Errorf("after a split at %s, history printed %s", key, line)
					}
				}
			}
		},
		"locate t -": func(stdin io.Writer, stdout *bufio.Reader) {
			for _, key := range []string{"apple", "pear"} {
				_, _ = fmt.Fprintln(stdin, key)
				expectLine(t, stdout, key)
			}
		},
		"put t k --file a=-": func(stdin io.Writer, _ *bufio.Reader) { _, _ = fmt.Fprint(stdin, "half a value") },
	} {
		var stderr strings.Builder
		r, w := io.Pipe()
		stdout, interrupt := launch(strings.Fields(name), r, &stderr, getenv)
		script(w, stdout)
		if status := interrupt(); status != exitInterrupted || stderr.Len() > 0 {
			t.Errorf("after Ctrl-C, %s gave status %d and %q", name, status, &stderr)
		}
		_ = w.Close()
	}
}
