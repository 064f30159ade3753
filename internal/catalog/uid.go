package catalog

import (
	"crypto/rand"
	"encoding/hex"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
)

// UIDBytes is the size of a uid, which is written in hex.
const UIDBytes = 12

// NewUID is random, not counted, because a savepoint carries a uid into other clusters.
// It also tells a table of objects from any other.
func NewUID(objects bool) string {
	var uid [UIDBytes]byte
	_, _ = rand.Read(uid[:]) // It never fails.
	if objects {
		return objectrow.UIDPrefix + hex.EncodeToString(uid[:])
	}
	return hex.EncodeToString(uid[:])
}
