package method

// This file has what an operator, or a restore, does with an object's messages.

import (
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/region"
)

// numbered returns the object's message that has a number.
func (t *Txn) numbered(number uint64) (p Posted, err error) {
	all := region.Range{Start: objectrow.Key(t.key, objectrow.Timer, ""), End: objectrow.Key(t.key, objectrow.Failed+1, "")}
	var row string
	err = t.rows.Scan(all, false, func(candidate, _ string) bool {
		if _, its := objectrow.CutNumber(candidate); its == number {
			row = candidate
		}
		return row == ""
	})
	if err == nil && row == "" {
		err = region.Errorf(region.ErrNoRow, "object %.64s has no message %d: it may have been delivered, or tried again under another number", region.Escape(t.key), number)
	}
	if err == nil {
		p, _, err = Find(&t.rows, row)
	}
	return p, err
}

// Discard removes a message, a timer or a task. One that is on its way may still take effect.
func (t *Txn) Discard(number uint64) error {
	p, err := t.numbered(number)
	if err == nil {
		err = t.remove(p)
	}
	if err != nil || p.Part != objectrow.Outbox {
		return err
	}
	// The pair's next message is due now, and not after this one's pause. A server learns that from a write to its row.
	var next Posted
	if next, err = t.first(objectrow.Within(t.key, objectrow.Outbox, region.Prefix(objectrow.Address(p.GetTable(), string(p.GetKey()))))); next.Message != nil {
		t.put(next.Row, encode(next.Due, next.Message))
	}
	return err
}

// Retry sends a failed message anew, or ends the pause of one that is pending. No timer fires early by that.
// One that has failed at its receiver goes out from there, and still names its first sender.
func (t *Txn) Retry(number uint64) error {
	p, err := t.numbered(number)
	if err != nil {
		return err
	}
	now, due := t.now.UnixMicro(), int64(0)
	if p.Part == objectrow.Timer || p.GetSince() > now && p.Part != objectrow.Outbox {
		due = p.GetSince()
	}
	if p.Part != objectrow.Failed {
		return t.reschedule(p, due)
	}
	if err := t.remove(p); err != nil {
		return err
	}
	p.Since, p.Attempts, p.Error = max(due, now), 0, ""
	_, err = t.post(p.Message, due)
	return err
}

// holdRow returns a row as it is to be restored from one table into another, or the same, when the objects that it has talked
// to are not put back to the same moment. Its messages and tasks may have taken effect since, so they become failed ones, for
// an operator to judge. Each keeps its name and its number, by which [Txn.Cancel] still finds it. A timer to the object itself
// goes on. The row is "" if it is to be left out.
func holdRow(row, value, from, to string) (heldRow, heldValue string, _ error) {
	key, part, _ := objectrow.Split(row)
	if part == objectrow.Backlog {
		return "", "", nil
	} else if !part.HoldsMessages() {
		return row, value, nil
	}
	p, err := Decode(row, value)
	if err != nil {
		return "", "", err
	}
	own := p.GetTaskId() == "" && p.GetTable() == from && string(p.GetKey()) == key
	if own {
		p.Table = to
	}
	if p.GetThenTable() == from {
		p.ThenTable = to
	}
	if part != objectrow.Failed && (part != objectrow.Timer || !own) {
		row = objectrow.Key(key, objectrow.Failed, objectrow.Numbered("", p.Number))
		p.Due, p.Error = p.GetSince(), "it was pending in the rows that were restored, and may have taken effect since"
	}
	return row, encode(p.Due, p.Message).Value, nil
}
