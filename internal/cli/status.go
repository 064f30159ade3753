package cli

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/version"
	"github.com/rootmeta/rootmeta/region"
)

type serverRecord struct {
	Role    string `json:"role"`
	Server  string `json:"server"`
	State   string `json:"state"`
	Regions uint64 `json:"regions"`
	Version string `json:"version"`
	HTTP    string `json:"http"`
	Group   string `json:"group"`
	Rate    rate   `json:"rate"`
}

func (p *program) statusCommand() *cobra.Command {
	return p.connected(&cobra.Command{
		Use:        "status",
		Short:      "List the masters and region servers; needs no master",
		Example:    "  rootmeta status --cluster zk://zk1:2181/rootmeta",
		SuggestFor: []string{"servers"},
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		servers, err := c.Admin().Status(ctx)
		p.out.table("ROLE", "SERVER", "STATE", "REGIONS", "RATE", "VERSION", "GROUP", "HTTP")
		for i := 0; err == nil && i < len(servers); i++ {
			s := servers[i]
			r := serverRecord{s.Role, s.Server, s.State, s.Regions, s.Version, s.HTTP, s.Group, rateOf(s.Rate)}
			serves := s.Role == "regionserver"
			err = p.out.row(r, r.Role, r.Server, r.State, either(serves, number(r.Regions), ""), either(serves, r.Rate.String(), ""), r.Version, r.Group, r.HTTP)
		}
		return err
	})
}

type procedureRecord struct {
	ID       string `json:"id"`
	Kind     string `json:"kind"`
	Table    string `json:"table"`
	Region   string `json:"region"`
	Step     string `json:"step"`
	Started  string `json:"started"`
	Progress uint64 `json:"progress"`
	Total    uint64 `json:"total"`
	Waiting  string `json:"waiting"`
	Reason   string `json:"reason"`
}

func (p *program) proceduresCommand() *cobra.Command {
	return p.connected(&cobra.Command{
		Use:     "procedures",
		Short:   "List the changes that the master is making, and what holds them up",
		Example: "  rootmeta procedures",
	}, func(ctx context.Context, c *client.Client, _ []string) error {
		procedures, err := c.Admin().Procedures(ctx)
		if err == nil && len(procedures) == 0 {
			return p.out.sentence("no procedures are running")
		}
		p.out.table("ID", "KIND", "STARTED", "STEP", "PROGRESS", "TABLE", "REGION", "REASON", "WAITING")
		for i := 0; err == nil && i < len(procedures); i++ {
			d := procedures[i]
			r := procedureRecord{d.ID, d.Kind, d.Table, d.Region, d.Step, timestamp(d.Started), d.Done, d.Total, d.Waiting, d.Reason}
			progress := number(r.Progress) + either(r.Total > 0, "/"+number(r.Total), "")
			err = p.out.row(r, r.ID, r.Kind, r.Started, r.Step, progress, r.Table, r.Region, r.Reason, r.Waiting)
		}
		return err
	})
}

type faultRecord struct {
	Kind   string `json:"fault"`
	Table  string `json:"table"`
	Region string `json:"region"`
	Detail string `json:"detail"`
}

func (p *program) checkCommand() *cobra.Command {
	return p.job(&cobra.Command{
		Use:   "check",
		Short: "Look for holes, overlaps, and routes that are wrong",
		Long: `Let running changes end, then verify that the index covers each key once, and matches what is
served and what is stored. The exit status is 1 if there is any fault.`,
		Example:    "  rootmeta check",
		SuggestFor: []string{"hbck", "fsck"},
	}, func(ctx context.Context, admin *client.Admin, _ []string) error {
		faults, err := admin.Check(ctx)
		if err != nil {
			return err
		}
		if len(faults) == 0 {
			return p.out.sentence("no faults")
		}
		p.out.table("FAULT", "TABLE", "REGION", "DETAIL")
		for _, f := range faults {
			if p.out.row(faultRecord(f), f.Kind, f.Table, f.Region, f.Detail) != nil {
				break // The answer is no, whether or not anybody is still reading.
			}
		}
		return region.Errorf(errFaults, "check found %s", counted(uint64(len(faults)), "fault"))
	})
}

func (p *program) versionCommand() *cobra.Command {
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
			return p.out.say(r, "rootmeta %s (%s, %s)", r.Version, r.Go, r.Platform)
		},
	}
}
