package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/internal/app/savepoint"
)

type shelvedRecord struct {
	Dir        string               `json:"dir"`
	ID         string               `json:"id"`
	Time       string               `json:"time"`
	Tables     int                  `json:"tables"`
	Users      int                  `json:"users"`
	Omitted    []savepoint.Omission `json:"omitted,omitempty"`
	Consistent bool                 `json:"consistent"`
}

func (p *program) listSavepoints(ctx context.Context, where string) ([]savepoint.Shelved, error) {
	found, others, err := savepoint.List(ctx, where)
	for _, why := range others {
		p.note("passing over a folder: %v", why)
	}
	p.out.table("DIR", "TIME", "ID", "TABLES", "USERS", "OMITTED", "CONSISTENT")
	return found, err
}

func printShelved(out *output, s savepoint.Shelved) {
	r := shelvedRecord{s.Dir, s.ID, timestamp(s.Time), len(s.Tables), len(s.Users), s.Omitted, s.Consistent}
	out.row(r, r.Dir, r.Time, r.ID, strconv.Itoa(r.Tables), strconv.Itoa(r.Users), strconv.Itoa(len(r.Omitted)), either(r.Consistent, "yes", "no"))
}

func listSavepointsCommand(p *program) *cobra.Command {
	return &cobra.Command{
		Use:     "list DIR",
		Short:   "List the savepoints in a directory's folders, oldest first; it needs no cluster",
		Example: "  rootmeta savepoint list s3://backups/prod",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			found, err := p.listSavepoints(cmd.Context(), args[0])
			for _, s := range found {
				printShelved(p.out, s)
			}
			return err
		},
	}
}

func pruneSavepointsCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune DIR --keep N --yes",
		Short: "Delete the savepoints in a directory's folders that newer ones can stand in for",
		Long: `Delete each savepoint in a directory's folders for which N newer ones can stand in, and list those
deleted. One stands in for another if it is of the same cluster, has all that the other has, and every
chunk of it is sound. Only the files that a sound _metadata names are touched.`,
		Example: "  rootmeta savepoint prune backups --keep 7 --yes",
		Args:    asInUse,
	}
	keep := cmd.Flags().Int("keep", 0, "keep the newest `N` sound copies of everything")
	yes := cmd.Flags().Bool("yes", false, "confirm that they are to be deleted")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *keep < 1 {
			return misuse(cmd, "prune needs --keep, of at least 1")
		}
		found, err := p.listSavepoints(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		old, unsound, err := savepoint.Superseded(cmd.Context(), found, *keep)
		for _, why := range unsound {
			p.note("not counting a savepoint: %v", why)
		}
		if extra := len(found) - len(old) - *keep; err == nil && extra > 0 {
			p.note("keeping %d more than %d, since too few newer ones are sound, of the same cluster, and have all that they have", extra, *keep)
		}
		if err == nil && !*yes {
			return misuse(cmd, "this would delete %d of %s for good; add --yes", len(old), counted(uint64(len(found)), "savepoint"))
		}
		for i := 0; err == nil && p.out.err == nil && i < len(old); i++ {
			if err = old[i].Delete(cmd.Context()); err == nil {
				printShelved(p.out, old[i])
			}
		}
		return err
	}
	return cmd
}
