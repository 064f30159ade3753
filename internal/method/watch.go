package method

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// MaxWatchArgumentBytes is small because a server keeps the argument for as long as the watch lasts.
const MaxWatchArgumentBytes = 8 << 10

// CheckWatch returns what is wrong with a poll of the object at key.
func CheckWatch(key string, request *wire.WatchRequest) error {
	return cmp.Or(
		within("the argument of a watch", len(request.GetArgument()), MaxWatchArgumentBytes),
		within("the hash of a reply", len(request.GetHash()), sha256.Size),
		CheckCall(key, request.GetMethod(), "", request.GetArgument()))
}

// FindQuery returns a handler that may be watched.
func (s Set) FindQuery(server, table, name string) (*Handler, error) {
	h := s.Find(table, name)
	if h == nil {
		return nil, s.Unknown(server, table, name)
	} else if !h.ReadOnly() {
		return nil, region.Errorf(region.ErrInvalid, "method %s of %s writes; only a query can be watched", name, table)
	}
	return h, nil
}

// Watched returns a query's response as the answer to a poll. Equal responses have the same hash at every server.
func Watched(response *wire.CallResponse) *wire.WatchResponse {
	digest, failure := sha256.New(), response.GetError()
	// A hash takes all that is written to it.
	_, _ = fmt.Fprintf(digest, "%t%q%q%q", response.GetOwn(), failure.GetKind(), failure.GetMessage(), response.GetCode())
	_, _ = digest.Write(response.GetReply())
	return &wire.WatchResponse{Response: response, Hash: digest.Sum(nil)}
}

// EndsWatch reports whether a response is no state of the object: an error that the query did not itself return.
func EndsWatch(response *wire.CallResponse) bool {
	return response.GetError() != nil && !response.GetOwn()
}
