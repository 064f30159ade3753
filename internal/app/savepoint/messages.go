package savepoint

// A message that is pending in a savepoint may have taken effect since. It can go out again only if its receiver is put
// back to the same instant, with the mark that says whether it had taken the message by then. Otherwise it is held: it
// is restored as a failed message, for an operator to judge.

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// A mail is what a plan has seen of one table's messages.
type mail struct {
	held, leftOut uint64          // messages and rows, if the restore holds
	receivers     map[string]bool // the tables and views that pending messages and their results are for
}

// note takes some of the table's rows, as they are saved.
func (m *mail) note(t *TablePlan, rows []*wire.Row) error {
	if !objectrow.Holds(t.UID) {
		return nil
	}
	restored, held, err := method.HoldRows(rows, t.From.Name, t.Name)
	if err != nil {
		return invalid("the savepoint's rows of %s are damaged: %v", t.From.Name, err)
	}
	m.held, m.leftOut = m.held+held, m.leftOut+uint64(len(rows)-len(restored))
	for _, row := range rows {
		if _, part, _ := objectrow.Split(string(row.GetKey())); part.HoldsMessages() && part != objectrow.Failed {
			posted, _ := method.DecodeRow(row) // It has just been decoded.
			m.receivers[posted.GetTable()], m.receivers[posted.GetThenTable()] = true, true
		}
	}
	delete(m.receivers, "")
	return nil
}

// judgeMessages decides whether the restore holds its messages, once all the rows have been noted.
func (p *Plan) judgeMessages(options Options) {
	s := p.savepoint
	p.holds = len(options.Choices) > 0 || !s.Consistent || len(s.Omitted) > 0
	for _, t := range p.Tables {
		for name := range t.mail.receivers {
			// A savepoint of every table lacks only a receiver that had yet to be made.
			if !s.has(name) && (!s.EveryTable || p.present[name]) {
				p.holds = true
			}
		}
	}
	for i := range p.Tables {
		if t := &p.Tables[i]; p.holds {
			t.Held, t.Rows = t.mail.held, t.Rows-t.mail.leftOut
		}
	}
}

func (m *Metadata) has(name string) bool {
	return slices.ContainsFunc(m.Tables, func(t Table) bool { return t.Name == name }) ||
		slices.ContainsFunc(m.Views, func(v View) bool { return v.Name == name })
}

// toRestore returns some of a table's saved rows as they are to be written.
func (p *Plan) toRestore(t TablePlan, rows []*wire.Row) (_ []*wire.Row, err error) {
	if p.holds && objectrow.Holds(t.UID) {
		rows, _, err = method.HoldRows(rows, t.From.Name, t.Name)
	}
	return rows, err
}
