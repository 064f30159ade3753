package method

// Clearing an object also erases the replies of its earlier calls, whose receipts must stay so that none runs again.
// There may be millions, and those under request ids cannot be found by object. So a clearing writes just one row,
// with a version above that of each earlier receipt. Whoever reads a receipt heeds that row, until a purge has
// erased the replies for good and deleted it.

import (
	"math"
	"time"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// RetriedFor is how old the request ids are that a purge forgets.
	RetriedFor = 10 * time.Minute
	// A purge rewrites a whole region, so it comes on the hour, for all the clearings since the last.
	purgeStep = time.Hour
	// clockSkew is how far ahead a caller's clock, which its request ids go by, is allowed to be.
	clockSkew = 10 * time.Minute
	// maxErasedAtOnce keeps a write small, even if each of its receipts has the longest key.
	maxErasedAtOnce = 1024
)

// PurgeTime returns when to purge what has been cleared by now.
func PurgeTime(now time.Time) time.Time {
	return now.Add(RetriedFor + clockSkew + purgeStep).Truncate(purgeStep)
}

// Clear removes every entry, the alarm and the timers, and erases the replies of earlier calls.
func (t *Txn) Clear() {
	var keys []string
	for key := range t.Range(region.Range{}, false) {
		if keys = append(keys, key); len(keys) > MaxWrites {
			break // The call is about to be refused.
		}
	}
	for _, key := range keys {
		t.Delete(key)
	}
	t.ClearAlarm()
	t.change(t.clearTimers)
	t.do(func() {
		now := t.now
		if t.version++; t.Steady != nil {
			now = t.Steady()
		}
		cleared := objectrow.Timed(PurgeTime(now).UnixMicro(), objectrow.Timed(int64(t.version), ""))
		t.rows.Writes.Set(objectrow.Key(t.key, objectrow.Cleared, ""), Write{Value: cleared})
	})
}

// predates reports whether a stored response is from before a clearing, given the value of its row, or "".
func predates(response *wire.CallResponse, cleared string) bool {
	_, rest := objectrow.CutTime(cleared)
	version, _ := objectrow.CutTime(rest)
	return response.GetVersion() < uint64(version)
}

// erased returns what is left of a response without anything that the method has said.
func erased(r *wire.CallResponse) *wire.CallResponse {
	if r.GetError() != nil {
		failure := &wire.Error{Kind: r.GetError().GetKind(), Message: "the call failed, and the reason was erased when its object was cleared"}
		return &wire.CallResponse{Error: failure, Own: r.GetOwn(), Code: r.GetCode()}
	}
	if reply := string(r.GetReply()); reply == "{}" || reply == "null" {
		return r
	}
	// Any other kind would say that the call had changed nothing.
	gone := region.Errorf(region.ErrUnknownOutcome, "the call was carried out, but its reply was erased when its object was cleared")
	return &wire.CallResponse{Error: rpc.WireError(gone)}
}

// Erase returns the value of a receipt's row as it may be kept or shown, given that of the object's clearing, or "".
func Erase(receipt, cleared string) string {
	expires, rest := objectrow.CutTime(receipt)
	if cleared == "" || len(rest) < fingerprintBytes {
		return receipt
	}
	response, err := decodeResponse(rest[fingerprintBytes:])
	if err != nil || !predates(response, cleared) {
		return receipt
	}
	return objectrow.Timed(expires, rest[:fingerprintBytes]+encodeResponse(erased(response), math.MaxUint64))
}

// EraseReplies rewrites some receipts, from that of one idempotency key on. It returns the key to go on from, or "".
func (t *Txn) EraseReplies(from string) (next string, err error) {
	cleared, found, err := t.rows.Get(objectrow.Key(t.key, objectrow.Cleared, ""))
	if !found {
		return "", err
	}
	var seen []entry
	err = t.rows.Scan(objectrow.Within(t.key, objectrow.Receipt, region.Range{Start: from}), false, func(row, value string) bool {
		if len(seen) == maxErasedAtOnce {
			_, _, next = objectrow.Split(row)
			return false
		}
		e := entry{row: row}
		if kept := Erase(value, cleared); kept != value {
			e.value = kept
		}
		seen = append(seen, e)
		return true
	})
	for _, e := range seen {
		if e.value != "" {
			t.rows.Writes.Set(e.row, Write{Value: e.value})
		}
	}
	return next, err
}

// Purged deletes the row of a clearing, if that was due for a purge which began at the transaction's time.
func (t *Txn) Purged() error {
	row := objectrow.Key(t.key, objectrow.Cleared, "")
	cleared, found, err := t.rows.Get(row)
	if due, _ := objectrow.CutTime(cleared); found && due <= t.now.UnixMicro() {
		t.rows.Writes.Set(row, Write{Deleted: true})
	}
	return err
}
