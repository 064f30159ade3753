package identity

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/internal/store"
)

// A roll call finds a live master through the store alone, whatever can or cannot be reached over the network.
// The caller makes a file, and any master that sees it answers by deleting it. So a master at rest only reads.
const (
	rollCallFile     = "roll-call"
	answerEvery      = time.Second
	rollCallPatience = 4 * answerEvery
)

// AnswerRollCalls is for a master to run, whether it leads or stands by. It returns when ctx ends.
func AnswerRollCalls(ctx context.Context, s store.Store) {
	for wait.Sleep(ctx, answerEvery) == nil {
		brief, cancel := context.WithTimeout(ctx, rollCallPatience)
		if _, err := s.Get(brief, rollCallFile); err == nil {
			_ = s.Delete(brief, rollCallFile) // The next round tries again.
		}
		cancel()
	}
}

// MasterAlive makes a roll call, and reports whether a master has answered. Of two callers at once, one may
// take the other for a master.
func MasterAlive(ctx context.Context, s store.Store) (bool, error) {
	if err := store.UnlessExists(s.Create(ctx, rollCallFile, []byte("A master that is running deletes this file.\n"))); err != nil {
		return false, err
	}
	for giveUp := time.Now().Add(rollCallPatience); time.Now().Before(giveUp); {
		if err := wait.Sleep(ctx, answerEvery/4); err != nil {
			return false, err
		}
		if _, err := s.Get(ctx, rollCallFile); errors.Is(err, fs.ErrNotExist) {
			return true, nil
		} else if err != nil {
			return false, err
		}
	}
	return false, s.Delete(ctx, rollCallFile)
}
