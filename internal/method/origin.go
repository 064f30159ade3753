package method

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// An Origin says where a call has come from. It is zero for an alarm.
type Origin struct {
	// RequestID and User are those of a client's call.
	RequestID []byte
	User      string
	// Table and Key are the sender of a message or a timer, and number is what the sender knows it by.
	Table  string
	Key    []byte
	number uint64
}

// CallID returns what all the runs of this call have in common, or "" if it has no id.
func (t *Txn) CallID() string {
	switch m, from := t.Cause, t.Origin; {
	case m == nil:
		return hex.EncodeToString(from.RequestID)
	case m.GetTaskId() != "":
		return m.GetTaskId()
	default: // The time tells a table from a dropped one of its name. A digest shows no key to whoever is given the id.
		digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", from.Table, from.Key, cmp.Or(m.GetFirstNumber(), from.number), m.GetSince()))
		return hex.EncodeToString(digest[:16])
	}
}
