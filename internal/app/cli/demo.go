package cli

import (
	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/internal/app/demo"
)

func demoCommand(p *program) *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Watch a real cluster route keys, split, merge, lose a server and restart",
		Long:    "Start a cluster in a temporary directory, put it through its paces, and remove it again.",
		Example: "  rootmeta demo",
		Args:    asInUse,
		RunE:    func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), p.Stdout) },
	}
}
