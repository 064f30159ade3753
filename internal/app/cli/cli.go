// Package cli is the rootmeta command: its arguments, its output and its exit statuses.
//
// Every command prints an aligned table, or with --json one object a line, and fails with one line
// on standard error. No key or value reaches a terminal as a control sequence.
//
// To add a command, write a function that returns it, in a file named for it or its
// family, and list it in commands. It gets
// a client from [program.connected], prints through p.out, and returns errors of package region's
// kinds, which decide the exit status.
package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/internal/app/otlp"
	"github.com/rootmeta/rootmeta/internal/method"
)

// An Environment is what a run of the command can see of its process.
type Environment struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(name string) string
	// Handlers are the methods of a program on package server, which its region servers run.
	Handlers method.Set
}

// A program is what every command is given: its process, its output, and the way to its cluster.
type program struct {
	Environment
	out        *output
	connection connection
}

// Main runs the command that this process was given, and returns its exit status.
func Main(handlers method.Set) int {
	// A closed pipe becomes an error, so that a server outlives the reader of its log.
	signal.Ignore(syscall.SIGPIPE)
	// A panic then ends in SIGABRT. Otherwise it exits 2, as bad input does, which no supervisor restarts.
	debug.SetTraceback("crash")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	var log slog.Handler = slog.NewTextHandler(os.Stderr, nil)
	if wantsJSON(os.Args[1:], os.Getenv) {
		log = slog.NewJSONHandler(os.Stderr, nil)
	}
	otlp.Start(slog.New(log))
	defer otlp.Flush()
	return Run(ctx, os.Args[1:], Environment{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, Getenv: os.Getenv, Handlers: handlers})
}

// Run runs one command, and returns its exit status. The end of ctx stands for Ctrl-C.
func Run(ctx context.Context, args []string, env Environment) int {
	p := &program{Environment: env, out: newOutput(env.Stdout)}
	root := p.rootCommand()
	root.SetArgs(shieldRoot(root, args))
	err := root.ExecuteContext(ctx)
	if flushErr := p.out.flush(); err == nil {
		err = flushErr
	}
	return p.exit(ctx, err, p.out.json || wantsJSON(args, env.Getenv))
}

// A section is a heading of the help, and the commands under it.
type section struct {
	title    string
	commands []*cobra.Command
}

func (p *program) commands() []section {
	return []section{
		{"Servers:", []*cobra.Command{demoCommand(p), standaloneCommand(p), masterCommand(p), regionServerCommand(p), proxyCommand(p)}},
		{"Routes:", []*cobra.Command{locateCommand(p), routesCommand(p)}},
		{"Tables:", []*cobra.Command{createCommand(p), dropCommand(p), tablesCommand(p), describeCommand(p), setCommand(p), databaseCommand(p), viewCommand(p)}},
		{"Rows:", []*cobra.Command{putCommand(p), getCommand(p), deleteCommand(p), scanCommand(p), checkpointCommand(p)}},
		{"Objects:", []*cobra.Command{callCommand(p), objectCommand(p), messagesCommand(p)}},
		{"Files:", []*cobra.Command{loadCommand(p), migrateCommand(p), savepointCommand(p)}},
		{"Access:", []*cobra.Command{userCommand(p), grantCommand(p), revokeCommand(p), auditCommand(p)}},
		{"Layout:", []*cobra.Command{splitCommand(p), mergeCommand(p), moveCommand(p), drainCommand(p),
			undrainCommand(p), balanceCommand(p), pinCommand(p), unpinCommand(p), pinsCommand(p)}},
		{"Diagnosis:", []*cobra.Command{statusCommand(p), healthCommand(p), topCommand(p), inspectCommand(p),
			proceduresCommand(p), historyCommand(p), checkCommand(p), repairCommand(p), versionCommand(p.out)}},
	}
}

func (p *program) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "rootmeta",
		Long: `rootmeta says which server owns a key now, while regions split, merge and move.

Write \xHH for any byte of a key. The flags below, and those of servers, can also be set by
variables: --cluster by ROOTMETA_CLUSTER, and so on. Any other flag must be typed.`,
		Example: `  rootmeta standalone &
  rootmeta create orders --regions 16
  rootmeta locate orders 7f3a --explain`,
		Args:          noSuchCommand,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, args []string) error {
			if cmd.DisableFlagParsing { // Completion, which parses the flags later.
				return nil
			}
			unshieldRoot(args)
			return p.applyVariables(cmd)
		},
	}
	root.SetIn(p.Stdin)
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	root.SetFlagErrorFunc(flagError)
	root.PersistentFlags().BoolVar(&p.out.json, "json", false, "print one JSON object a line")
	p.connection.addFlags(root.PersistentFlags())
	for _, s := range p.commands() {
		root.AddGroup(&cobra.Group{ID: s.title, Title: s.title})
		for _, cmd := range s.commands {
			cmd.GroupID = s.title
			root.AddCommand(cmd)
		}
	}
	addCompletion(p, root)
	return root
}
