package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/internal/base/version"
)

func versionCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Show the version of this program",
		Example: "  rootmeta version",
		Args:    asInUse,
		RunE: func(*cobra.Command, []string) error {
			r := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return out.say(r, "rootmeta %s (%s, %s)", r.Version, r.Go, r.Platform)
		},
	}
}
