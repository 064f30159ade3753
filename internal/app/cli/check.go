package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

func checkCommand(p *program) *cobra.Command {
	var deep bool
	cmd := p.job(&cobra.Command{
		Use:   "check",
		Short: "Look for wrong routes, and for regions that cannot be read, written or recovered",
		Long: `Let running changes end, then verify that the index covers each key once, and matches what is
served, and that each region can be read, written, and recovered from the store. The exit status is 1 if there is any fault.`,
		Example:    "  rootmeta check",
		SuggestFor: []string{"hbck", "fsck"},
	}, func(ctx context.Context, admin *client.Admin, _ []string) error {
		check := admin.Check
		if deep {
			check = admin.DeepCheck
		}
		faults, err := check(ctx)
		if err != nil {
			return err
		}
		if len(faults) == 0 {
			p.out.sentence("no faults")
			return nil
		}
		p.out.table("FAULT", "TABLE", "REGION", "DETAIL")
		for _, f := range faults {
			p.out.row(f, f.Kind, f.Table, f.Region, f.Detail)
		}
		// The answer is no, whether or not anybody is still reading.
		return region.Errorf(errFaults, "check found %s", counted(uint64(len(faults)), "fault"))
	})
	cmd.Flags().BoolVar(&deep, "deep", false, "also read every chunk in the store, and verify its checksum")
	return cmd
}
