package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
)

type inspectRecord struct {
	loadRecord
	State        string           `json:"state"`
	Reason       string           `json:"reason"`
	Placement    string           `json:"placement,omitempty"`
	SizeSplitKey string           `json:"size_split_key,omitempty"`
	RateSplitKey string           `json:"rate_split_key,omitempty"`
	JournalID    uint64           `json:"journal_id"`
	ImageID      uint64           `json:"image_id"`
	Followers    []followerRecord `json:"followers"`
}

type followerRecord struct {
	Server    string `json:"server"`
	JournalID uint64 `json:"journal_id"`
	ImageID   uint64 `json:"image_id"`
	Lag       uint64 `json:"lag"`
}

func inspectCommand(p *program) *cobra.Command {
	return p.connected(&cobra.Command{
		Use:   "inspect TABLE KEY",
		Short: "Show the state of the region that holds a key, and why",
		Long: `Ask the owner of the region that holds a key for its state, size, load, journal, image and
followers. If there is no owner that answers, the master says what it knows.`,
		Example: `  rootmeta inspect orders order-1042
  rootmeta inspect .META. orders,`,
	}, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := parseKey(args[0], args[1])
		if err != nil {
			return err
		}
		found, err := c.Admin().Inspect(ctx, args[0], key)
		if err != nil {
			return err
		}
		r := inspectRecord{
			loadRecord: loadRecordOf(found.Load), State: found.State, Reason: found.Reason,
			SizeSplitKey: region.FormatKey(args[0], found.SizeSplitKey), RateSplitKey: region.FormatKey(args[0], found.RateSplitKey),
			JournalID: found.JournalID, ImageID: found.ImageID, Followers: []followerRecord{},
		}
		if found.Rate >= 1 {
			r.Placement = explainPlacement(ctx, c, found.Route.Table, found.Route.Start)
		}
		fields := []field{
			{"region", r.Region}, {"start", orStart(r.Start)}, {"end", orEnd(r.End)}, {"group", r.Group}, {"server", r.Server}, {"epoch", number(r.Epoch)},
			{"state", r.State}, {"reason", r.Reason}, {"error", r.Error},
			{"size", byteSize(r.Bytes).String()}, {"rows", number(r.Rows)}, {"rate", r.Rate.String()}, {"placement", r.Placement},
			{"halves the size", r.SizeSplitKey}, {"halves the rate", r.RateSplitKey},
			{"journal id", number(r.JournalID)}, {"image id", number(r.ImageID)},
		}
		for _, f := range found.Followers {
			lag := r.JournalID - min(f.JournalID, r.JournalID)
			r.Followers = append(r.Followers, followerRecord{f.Server, f.JournalID, f.ImageID, lag})
			fields = append(fields, field{"follower", fmt.Sprintf("%s at journal id %d (%d behind), image id %d", f.Server, f.JournalID, lag, f.ImageID)})
		}
		return p.out.fields(r, fields...)
	})
}
