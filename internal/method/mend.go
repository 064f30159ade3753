package method

import (
	"bytes"
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// MaxSavedBytes is the most that the entries of an object may come to, by [SavedBytes], for a revert to carry them.
const MaxSavedBytes = 16 << 20

// SavedBytes returns the room that an entry takes in a revert.
func SavedBytes(e *wire.MendRequest_Entry) int {
	const framingBytes = 32
	return len(e.GetEntry()) + len(e.GetValue()) + framingBytes
}

// CheckObjectKey returns what is wrong with the key of an object.
func CheckObjectKey(key string) error {
	if key == "" {
		return region.Errorf(region.ErrInvalid, "an object's key cannot be empty")
	}
	return within("an object's key", len(key), MaxObjectKeyBytes)
}

// Mend makes an operator's change, in place of [Handler.Run] and within the same limits.
// After an error, the transaction must not be committed.
func (t *Txn) Mend(request *wire.MendRequest) error {
	t.cancel = func() {} // No method is running.
	switch action := request.GetAction().(type) {
	case *wire.MendRequest_Retry:
		return t.Retry(action.Retry.GetId())
	case *wire.MendRequest_Discard:
		return t.Discard(action.Discard.GetId())
	case *wire.MendRequest_Set:
		t.Set(string(action.Set.GetEntry()), string(action.Set.GetValue()))
	case *wire.MendRequest_Delete:
		entry := string(action.Delete.GetEntry())
		if _, found := t.Get(entry); !found && t.broken == nil {
			return region.Errorf(region.ErrNoRow, "object %.64s has no entry %.64s", region.Escape(t.key), region.Escape(entry))
		}
		t.Delete(entry)
	case *wire.MendRequest_Clear:
		if t.Clear(); t.refused != nil {
			return ErrTooLargeToClear
		}
	case *wire.MendRequest_Revert:
		t.Refuse(checkSaved(action.Revert))
		t.revert(action.Revert)
	default:
		return region.Errorf(region.ErrInvalid, "the request has no action that this server knows")
	}
	if t.refused != nil {
		return region.Errorf(region.ErrInvalid, "the change to object %.64s is refused: %v", region.Escape(t.key), t.refused)
	}
	return t.broken
}

// ErrTooLargeToClear says that an object has to [Txn.Shrink] first.
var ErrTooLargeToClear = errors.New("the object is too large to clear at once")

// Shrink removes as many of the timers and the entries as fit easily in one write. It is in place of [Handler.Run].
func (t *Txn) Shrink() error {
	const share = 4 // A timer may have a second row, for its name.
	var timers []Posted
	var entries []string
	size := 0
	fits := func(bytes int) bool {
		size += bytes
		return len(timers)+len(entries) < MaxWrites/share && size < MaxWriteBytes/share
	}
	err := t.scanTimers(func(p Posted) bool {
		timers = append(timers, p)
		return fits(len(p.Row) + len(p.GetName()))
	})
	err = cmp.Or(err, t.rows.Scan(objectrow.Within(t.key, objectrow.Entry, region.Range{}), false, func(row, _ string) bool {
		entries = append(entries, strings.Clone(row))
		return fits(len(row))
	}))
	for _, p := range timers {
		err = cmp.Or(err, t.remove(p))
	}
	for _, row := range entries {
		t.put(row, Write{Deleted: true})
	}
	return err
}

func checkSaved(saved *wire.MendRequest_Saved) error {
	size, entries := 0, saved.GetEntries()
	for i, e := range entries {
		if i > 0 && bytes.Compare(entries[i-1].GetEntry(), e.GetEntry()) >= 0 {
			return region.Errorf(region.ErrInvalid, "its saved entries are out of order")
		}
		size += SavedBytes(e)
	}
	return cmp.Or(within("what was saved of it", size, MaxSavedBytes), checkYear("an alarm", time.UnixMicro(saved.GetAlarm())))
}

// revert writes only what differs, so the limits of a call are on the change and not on the object.
func (t *Txn) revert(saved *wire.MendRequest_Saved) {
	var later []string
	entries := saved.GetEntries()
	same, next := make([]bool, len(entries)), 0
	for key, value := range t.Range(region.Range{}, false) {
		for next < len(entries) && string(entries[next].GetEntry()) < key {
			next++
		}
		if next < len(entries) && string(entries[next].GetEntry()) == key {
			same[next] = string(entries[next].GetValue()) == value
		} else if later = append(later, key); len(later) > MaxWrites {
			break // The change is about to be refused.
		}
	}
	for _, key := range later {
		t.Delete(key)
	}
	for i, e := range entries {
		if !same[i] {
			t.Set(string(e.GetEntry()), string(e.GetValue()))
		}
	}
	switch at, set := t.Alarm(); {
	case saved.Alarm == nil && set:
		t.ClearAlarm()
	case saved.Alarm != nil && (!set || at.UnixMicro() != saved.GetAlarm()):
		t.SetAlarm(time.UnixMicro(saved.GetAlarm()))
	}
}
