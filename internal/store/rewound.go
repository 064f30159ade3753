package store

import (
	"context"
	"errors"
	"io/fs"

	"github.com/rootmeta/rootmeta/region"
)

// Rewound is a file that a store makes when it finds that it has gone back in time. A master's repair deletes it.
const Rewound = "rewound"

// ErrRewound is the cause of every refusal while that file is there.
var ErrRewound = errors.New("the database has gone back in time, and has lost writes that were acknowledged: " +
	"go back to a server that has them, or accept the loss by starting one master with --repair")

// CheckRewound fails with [ErrRewound] and [region.ErrDamaged] if the store has that file.
func CheckRewound(ctx context.Context, s Store) error {
	_, err := s.Get(ctx, Rewound)
	if err == nil {
		return RewoundError(s.String())
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// RewoundError returns the error of [CheckRewound] for a location.
func RewoundError(location string) error {
	return &region.Error{Kind: errors.Join(region.ErrDamaged, ErrRewound), Message: "store " + region.Escape(location) + ": " + ErrRewound.Error()}
}
