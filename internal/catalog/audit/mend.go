package audit

import "github.com/rootmeta/rootmeta/internal/wire"

const retryMessage, discardMessage = "messages retry", "messages discard"

// IsMend reports whether an action is an operator's change to an object. The object's server reports those to the master.
func IsMend(action string) bool { return action == retryMessage || action == discardMessage }

// mendAction returns "" for a request that has no action.
func mendAction(request *wire.MendRequest) string {
	switch request.GetAction().(type) {
	case *wire.MendRequest_Retry:
		return retryMessage
	case *wire.MendRequest_Discard:
		return discardMessage
	default:
		return ""
	}
}
