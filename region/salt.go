package region

import (
	"crypto/sha256"
	"encoding/hex"
)

// Salt spreads keys that come in order, such as times or serial numbers, over a table's regions. It puts
// before a key the first four hex digits of its SHA-256, in lower case, and a hyphen.
//
// A table made with `create --regions N` takes such keys evenly. They can no longer be scanned in order.
func Salt(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:2]) + "-" + key
}
