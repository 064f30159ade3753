package audit

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	retryMessage, discardMessage = "messages retry", "messages discard"
	setEntry, deleteEntry        = "object set", "object delete"
	clearObject, resumeObject    = "object clear", "object resume"
)

// revertObjects is a server's own word that it is putting objects back. A [Revert] may change millions, so it is said seldom.
const revertObjects = "revert objects"

// IsMend reports whether an action is an operator's change to an object. The object's server reports those to the master.
func IsMend(action string) bool {
	return slices.Contains([]string{retryMessage, discardMessage, setEntry, deleteEntry, clearObject, resumeObject, revertObjects}, action)
}

// MendAction returns the command that makes a request, or "" if that has no action.
func MendAction(request *wire.MendRequest) string {
	switch request.GetAction().(type) {
	case *wire.MendRequest_Retry:
		return retryMessage
	case *wire.MendRequest_Discard:
		return discardMessage
	case *wire.MendRequest_Set:
		return setEntry
	case *wire.MendRequest_Delete:
		return deleteEntry
	case *wire.MendRequest_Clear:
		return clearObject
	case *wire.MendRequest_Resume:
		return resumeObject
	case *wire.MendRequest_Revert:
		return revertObjects
	case *wire.MendRequest_Show:
		return "object show"
	default:
		return ""
	}
}
