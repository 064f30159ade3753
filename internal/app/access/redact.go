package access

import (
	"errors"
	"regexp"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A region's name holds its first key, and so does the key of its row in an index. A node meets both in the lookups
// that it makes with its own rights. Any text may be a key, so it cannot be cut out of a message, only noticed.
var (
	systemKey = regexp.MustCompile(`(?s)(\.META\.|\.CATALOG\.|\.HISTORY\.),.*,\d` +
		`|key .* of (\.META\.|-ROOT-)|of (\.META\.|-ROOT-) covers |index row `)
	tableKey = regexp.MustCompile(`,\d+\.[0-9a-f]{32}\.|does not own key `)
)

const withheld = "the reason names a region outside the user's grants, so ask an operator"

// betrays reports whether a message may hold a key that the user may not see. A request gets as far as a
// table's region only if the user sees some of that table, which for a user with no views is all of it.
func (c *call) betrays(message string) bool {
	return message != "" && c.restricted() && (systemKey.MatchString(message) || c.user.hasViews && tableKey.MatchString(message))
}

// redact takes from an error the routes and the keys that the user may not see.
func (c *call) redact(err error) error {
	if stale, ok := errors.AsType[*region.Error](err); ok && errors.Is(err, region.ErrStaleRoute) {
		return &region.Error{Kind: region.ErrStaleRoute, Message: "the route is out of date", Newer: sift(stale.Newer, c.shown)}
	}
	if !c.betrays(err.Error()) {
		return err
	}
	kind := rpc.KindName(err)
	return rpc.Error(&wire.Error{Kind: kind, Message: kind + ": " + withheld})
}

// redactReply is redact for the errors and reasons that travel inside a reply.
func (c *call) redactReply(reply any) {
	part := func(m **wire.Error) {
		if *m != nil {
			*m = rpc.WireError(c.redact(rpc.Error(*m)))
		}
	}
	reason := func(text *string) {
		if c.betrays(*text) {
			*text = withheld
		}
	}
	switch reply := reply.(type) {
	case *wire.LookupResponse:
		for _, answer := range reply.GetAnswers() {
			part(&answer.Error)
		}
	case *wire.WriteResponse:
		for _, result := range reply.GetResults() {
			part(&result.Error)
		}
	case *wire.StatsResponse:
		for _, load := range reply.GetLoads() {
			part(&load.Error)
		}
	case *wire.CallResponse:
		if reply.GetError() != nil && !reply.GetOwn() {
			part(&reply.Error)
		}
	case *wire.QueryResponse:
		for _, response := range reply.GetResponses() {
			c.redactReply(response)
		}
	case *wire.Job:
		if reply.GetWaiting() != "" {
			reason(&reply.Waiting)
		}
	case *wire.Inspection:
		if reply.GetReason() != "" {
			reason(&reply.Reason)
		}
		if reply.GetLoad() != nil {
			part(&reply.Load.Error)
		}
	}
}
