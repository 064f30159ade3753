package catalog

import (
	"crypto/rand"
	"encoding/hex"
)

// UIDBytes is the size of a uid, which is written in hex.
const UIDBytes = 12

// NewUID is random, not counted, because a savepoint carries a uid into other clusters.
func NewUID() string {
	var uid [UIDBytes]byte
	_, _ = rand.Read(uid[:]) // It never fails.
	return hex.EncodeToString(uid[:])
}
