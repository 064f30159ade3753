package check

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/member"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/servers"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// verifiedAtOnce bounds how many regions one command may have to load.
	verifiedAtOnce = 16
	// A failure that may pass is believed once it has been seen verifyTries times.
	verifyTries = 3
	verifyPause = 500 * time.Millisecond
)

// A verifier asks servers which of their regions cannot be read, written or recovered, for one check.
type verifier struct {
	roster *servers.Roster
	mode   wire.Verify_Mode
	probed map[uint64]error // by start code: why its regions that have no files cannot be written
}

// written calls fault for each of some rows, which have files, that fails.
func (v *verifier) written(ctx context.Context, rows []region.Route, fault func(region.Route, error)) error {
	for try := 1; len(rows) > 0; try++ {
		var again []region.Route
		for batch := range slices.Chunk(rows, verifiedAtOnce) {
			failures, err := v.roster.Commands.Verify(ctx, v.mode, batch...)
			if err != nil {
				return err
			}
			for i, failure := range failures {
				switch {
				case failure == nil:
				case errors.Is(failure, region.ErrDamaged), try == verifyTries:
					fault(batch[i], failure)
				default:
					again = append(again, batch[i])
				}
			}
		}
		if rows = again; len(rows) > 0 {
			if err := wait.Sleep(ctx, verifyPause); err != nil {
				return err
			}
		}
	}
	return nil
}

// blank returns why a row that has no files cannot be written. One such row stands for all of its server's.
func (v *verifier) blank(ctx context.Context, row region.Route) (failure, err error) {
	failure, probed := v.probed[row.StartCode]
	if !probed {
		if err = v.written(ctx, []region.Route{row}, func(_ region.Route, err error) { failure = err }); err == nil {
			v.probed[row.StartCode] = failure
		}
	}
	return failure, err
}

func faultOf(failure error) string {
	switch {
	case errors.Is(failure, region.ErrDamaged):
		return "damaged"
	case strings.Contains(failure.Error(), member.Unwritable):
		return "unwritable"
	default:
		return "unreadable"
	}
}
