package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
)

type upgradeRecord struct {
	Format  uint64 `json:"format"`
	Changed bool   `json:"changed"`
}

func upgradeCommand(p *program) *cobra.Command {
	return p.job(&cobra.Command{
		Use:   "upgrade",
		Short: "Raise the cluster's format, once every node runs this release",
		Long: `Raise the format of the cluster's store. It needs no stop, and refuses while an older master or region
server runs. Until then the cluster can go back to the older release; afterwards it cannot.`,
		Example: "  rootmeta upgrade",
	}, func(ctx context.Context, admin *client.Admin, _ []string) error {
		format, changed, err := admin.Upgrade(ctx)
		if err != nil {
			return err
		}
		return p.out.say(upgradeRecord{format, changed}, either(changed, "upgraded to format %d", "already in format %d"), format)
	})
}
