package access

import (
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// cut lets a reader pause only the tables that it reads, and names it, so that the server can ration those pauses.
func cut(c *call, request *wire.CutRequest) error {
	request.Reader = ""
	if c.user.everywhere < catalog.Admin {
		request.Reader = c.user.name
	}
	return readerOfTables(c, request)
}

func readerOfTables[Request interface{ GetTables() []string }](c *call, request Request) error {
	for _, table := range request.GetTables() {
		if err := c.needUnlessVacant(catalog.Read, table); err != nil {
			return err
		}
		if region.IsSystem(table) { // Everybody depends on these.
			return c.need(catalog.Admin, catalog.Everything)
		}
	}
	return c.needSomeTable()
}

// noteSavepoint believes that a savepoint has every table only from somebody who can read them all.
func noteSavepoint(c *call, request *wire.AuditEvent) error {
	if audit.IsRevert(request.GetAction()) {
		return c.need(catalog.Admin, request.GetSubject())
	}
	if request.GetDetail() != "" && c.user.everywhere < catalog.Read {
		return c.deny(catalog.Read, catalog.Everything)
	}
	return note(c, request)
}

func identify(c *call, _ *wire.IdentifyRequest) error { return c.needSomeTable() }
