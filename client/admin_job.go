package client

import (
	"context"
	"crypto/rand"

	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// Progress is how far a job has come.
type Progress struct {
	// Done and Total count regions. Total is 0 if it is not known.
	Done  uint64 `json:"progress"`
	Total uint64 `json:"total"`
	// Waiting says what holds the job up, if anything does.
	Waiting string `json:"waiting"`
}

func newJobID() string { return rand.Text() }

// runJob polls a method of the Admin service until its job is done.
func runJob[Request any](ctx context.Context, a *Admin, what string, method jobMethod[Request], request *Request) (*wire.Job, error) {
	return a.session.RunJob(ctx, what, session.Bind(wire.NewAdminClient, method, request), a.report)
}

func (a *Admin) report(job *wire.Job) {
	if a.progress != nil {
		a.progress(Progress{Done: job.GetProgress(), Total: job.GetTotal(), Waiting: job.GetWaiting()})
	}
}

type jobMethod[Request any] = session.Method[wire.AdminClient, Request, wire.Job]
