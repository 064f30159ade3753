package access

import (
	"github.com/rootmeta/rootmeta/internal/catalog"
	stored "github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
)

const receiverWithheld = "the reason concerns a receiver outside the user's grants, so ask an operator"

// redactMessages is [call.redact] for the errors that are stored with the messages among some rows of a table.
// A delivery is made with the cluster's own rights, so its error may tell what the user would be denied.
func (c *call) redactMessages(table string, rows []*wire.Row) {
	for _, row := range rows {
		if _, part, _ := objectrow.Split(string(row.GetKey())); !part.HoldsMessages() {
			continue
		}
		m, err := stored.DecodeRow(row)
		if err != nil || m.GetError() == "" || !objectrow.Holds(c.subject(table).TableUID) { // A plain row may look like one.
			continue
		}
		if reason := c.reasonOf(m); reason != m.GetError() {
			m.Error = reason
			row.Columns = m.Columns()
		}
	}
}

// reasonOf returns what the user may know of why a message has failed.
func (c *call) reasonOf(m stored.Posted) string {
	switch reason := m.GetError(); {
	case m.Part == objectrow.Outbox && !c.reach(m.GetTable(), catalog.Read).contains(string(m.GetKey())):
		return receiverWithheld
	case systemKey.MatchString(reason), tableKey.MatchString(reason) && !c.sight(c.subject(m.GetTable()).Table).whole:
		return withheld
	default:
		return reason
	}
}
