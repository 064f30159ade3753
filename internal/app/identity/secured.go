package identity

import (
	"context"
	"errors"
	"io/fs"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// securedFile is there once a store has been served with a secret. It says nothing of which, so a lost secret can be replaced.
const securedFile = "secured"

// NoteSecret records that the store is served with a secret.
func NoteSecret(ctx context.Context, s store.Store) error {
	return store.UnlessExists(s.Create(ctx, securedFile, []byte("This store is served only with a secret.\n")))
}

// AdmitWithoutSecret refuses a process that has no secret, if the store has been served with one.
// That process would let anybody read and write every table.
func AdmitWithoutSecret(ctx context.Context, s store.Store) error {
	switch _, err := s.Get(ctx, securedFile); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return region.Errorf(region.ErrInvalid, "store %s is secured: give --token-file, with a new secret if the old one is lost; to open it to all, delete its file %q",
		region.Escape(s.String()), securedFile)
}
