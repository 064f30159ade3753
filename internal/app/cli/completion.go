package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// addCompletion has every command complete the arguments that its Use line calls TABLE, BASE, VIEW
// and SERVER, and leaves FILE and DIR to the shell.
func addCompletion(p *program, cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		addCompletion(p, sub)
	}
	if onlyHoldsOthers(cmd) || cmd.ValidArgsFunction != nil {
		return
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		kinds, _, _ := operands(cmd)
		if len(args) >= len(kinds) || cmd.Annotations[namesNewTable] != "" {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if kind := kinds[len(args)]; kind == "FILE" || kind == "DIR" {
			return nil, cobra.ShellCompDirectiveDefault
		}
		names := candidates(p, cmd, kinds[len(args)])
		return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
	}
}

func candidates(p *program, cmd *cobra.Command, kind string) (names []string) {
	if !slices.Contains([]string{"TABLE", "BASE", "VIEW", "SERVER"}, kind) || p.applyVariables(cmd) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), suggestionPatience)
	defer cancel()
	c, err := p.connection.dial(ctx)
	if err != nil {
		return nil
	}
	defer hangUp(c)
	if kind != "SERVER" {
		return tableNames(ctx, c, kind == "VIEW")
	}
	servers, _ := c.Admin().Status(ctx) // A shell has nowhere to show an error.
	for _, s := range servers {
		if s.Role == "regionserver" && s.State != "dead" {
			names = append(names, s.Server)
		}
	}
	return names
}
