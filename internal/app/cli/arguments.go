package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rootmeta/rootmeta/region"
)

func invalid(format string, args ...any) error {
	return region.Errorf(region.ErrInvalid, format, args...)
}

// misuse is a mistake in how a command was typed.
func misuse(cmd *cobra.Command, format string, args ...any) error {
	return invalid("%s; see `%s --help`", fmt.Sprintf(format, args...), cmd.CommandPath())
}

// operands returns the names of the arguments in a command's Use line, and how many are required.
// A name in brackets is optional, and one that ends in "..." repeats.
func operands(cmd *cobra.Command) (names []string, required int, repeats bool) {
	for _, word := range strings.Fields(cmd.Use)[1:] {
		name := strings.TrimPrefix(word, "[")
		if strings.HasPrefix(name, "--") {
			break
		}
		if name == word {
			required++
		}
		name, repeats = strings.CutSuffix(strings.TrimSuffix(name, "]"), "...")
		names = append(names, name)
	}
	return names, required, repeats
}

// asInUse accepts the arguments that the command's Use line shows.
func asInUse(cmd *cobra.Command, args []string) error {
	unshieldRoot(args)
	names, required, repeats := operands(cmd)
	switch {
	case len(args) < required:
		return misuse(cmd, "%s needs %s", cmd.Name(), strings.Join(names[len(args):required], " and "))
	case len(args) > len(names) && !repeats:
		return misuse(cmd, "unexpected argument %.48q", args[len(names)])
	}
	return nil
}

// noSuchCommand refuses any argument of a command that only has subcommands.
func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	unshieldRoot(args)
	var names []string
	for _, sub := range cmd.Commands() {
		if slices.Contains(sub.SuggestFor, args[0]) {
			return invalid("unknown command %q; did you mean %s?", args[0], sub.Name())
		}
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	if name, ok := closest(args[0], names); ok {
		return invalid("unknown command %.48q; did you mean %s?", args[0], name)
	}
	return misuse(cmd, "unknown command %.48q", args[0])
}

// parentCommand returns a command that does nothing but hold others.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	var names, examples []string
	for _, child := range children {
		names, examples = append(names, child.Name()), append(examples, child.Example)
	}
	parent := &cobra.Command{
		Use: name, Short: short, Example: strings.Join(examples, "\n"), Args: noSuchCommand,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return misuse(cmd, "%s needs one of: %s", name, strings.Join(names, ", "))
		},
	}
	parent.AddCommand(children...)
	return parent
}

// onlyHoldsOthers reports whether any argument of a command has to be the name of another.
func onlyHoldsOthers(cmd *cobra.Command) bool {
	names, _, _ := operands(cmd)
	return cmd.HasSubCommands() && len(names) == 0
}

func flagError(cmd *cobra.Command, err error) error {
	if onlyHoldsOthers(cmd) && cmd.Flags().NArg() > 0 { // The flag may be right for the command that was meant.
		return noSuchCommand(cmd, cmd.Flags().Args())
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if letters := unknown.GetSpecifiedShortnames(); letters != "" {
			return invalid("unknown flag -%.48s; put -- before an argument that starts with a dash", letters)
		}
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		if name, ok := closest(unknown.GetSpecifiedName(), names); ok {
			return invalid("%v; did you mean --%s?", err, name)
		}
	}
	return misuse(cmd, "%v", err)
}

// shieldedRoot stands for -ROOT- while flags are parsed. No real argument can hold a NUL.
const shieldedRoot = "\x00" + region.RootTable

// shieldRoot keeps -ROOT- from being taken for a row of short flags.
func shieldRoot(root *cobra.Command, args []string) []string {
	args = append([]string{}, args...) // Given nil, cobra would read os.Args.
	for i, arg := range args {
		if arg == region.RootTable {
			args[i] = shieldedRoot
		}
	}
	cmd, _, err := root.Find(args)
	for i := 1; err == nil && i < len(args); i++ {
		if name, ok := strings.CutPrefix(args[i-1], "--"); ok && args[i] == shieldedRoot {
			if f := cmd.Flag(name); f != nil && f.NoOptDefVal == "" { // It is that flag's value.
				args[i] = region.RootTable
			}
		}
	}
	return args
}

func unshieldRoot(args []string) {
	for i, arg := range args {
		if arg == shieldedRoot {
			args[i] = region.RootTable
		}
	}
}

func variableOf(flag string) string {
	return "ROOTMETA_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// serverCommands are those whose own flags have variables.
var serverCommands = []string{"standalone", "master", "regionserver", "proxy"}

// applyVariables gives a flag that was not typed the value of its variable, if the flag is a server's or one that all
// commands share. Any other says what one command is to do, which a variable that was left in a shell must not change.
func (p *program) applyVariables(cmd *cobra.Command) error {
	isServer := cmd.Parent() == cmd.Root() && slices.Contains(serverCommands, cmd.Name())
	values := map[string]string{}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !isServer && cmd.Root().PersistentFlags().Lookup(f.Name) != f {
			return
		}
		if value := p.Getenv(variableOf(f.Name)); value != "" && !f.Changed && f.Name != "help" {
			values[f.Name] = value
		}
	})
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := cmd.Flags().Set(name, values[name]); err != nil {
			return invalid("%s: %v", variableOf(name), err)
		}
	}
	return nil
}

// wantsJSON finds --json in arguments that may not have been parsed to their end.
func wantsJSON(args []string, getenv func(string) string) bool {
	value := getenv(variableOf("json"))
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if arg == "--json" {
			value = "true"
		} else if given, ok := strings.CutPrefix(arg, "--json="); ok {
			value = given
		}
	}
	wanted, err := strconv.ParseBool(value)
	return wanted && err == nil
}
