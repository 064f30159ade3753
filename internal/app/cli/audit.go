package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

type auditRecord struct {
	Time    string `json:"time"`
	User    string `json:"user"`
	Action  string `json:"action"`
	Subject string `json:"subject"`
	Outcome string `json:"outcome"`
	Detail  string `json:"detail,omitempty"`
}

func auditCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "List who changed what, who made a savepoint, and who was denied",
		Example: "  rootmeta audit --since 24h",
	}
	since := addSince(cmd.Flags())
	return p.connected(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		p.out.table("TIME", "USER", "ACTION", "SUBJECT", "OUTCOME", "DETAIL")
		for request := (&wire.AuditRequest{Since: max(since.UnixMilli(), 0)}); ; {
			page, err := session.CallMaster(ctx, c.Session(), "read the audit trail", wire.AdminClient.Audit, request)
			for _, e := range page.GetEvents() {
				r := auditRecord{timestamp(time.UnixMilli(e.GetTime())), e.GetUser(), e.GetAction(), e.GetSubject(), e.GetOutcome(), e.GetDetail()}
				p.out.row(r, r.Time, r.User, r.Action, r.Subject, r.Outcome, r.Detail)
			}
			if request.Resume = page.GetResume(); cmp.Or(err, p.out.err) != nil || len(request.GetResume()) == 0 {
				return err
			}
		}
	})
}
