// Package followers says which server follows a region of -ROOT- or .META.. The choice is a pure
// function of the region and the list of servers, so clients and servers agree without being told.
package followers

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/rootmeta/rootmeta/region"
)

// Of returns the follower of a route: of the servers other than its owner, the one with the highest
// rendezvous hash. So a server that comes or goes changes only the regions that it follows. Servers outside
// the owner's zone come first. It returns "" if there is no other server.
func Of(r region.Route, servers []string, zones map[string]string) string {
	if len(zones) == 0 || !slices.Contains(servers, r.Server) {
		return highest(r, servers)
	}
	far := slices.DeleteFunc(slices.Clone(servers), func(server string) bool { return zones[server] == zones[r.Server] })
	return cmp.Or(highest(r, far), highest(r, servers))
}

func highest(r region.Route, servers []string) string {
	var follower string
	var most uint64
	name := r.Hash()
	for _, server := range servers {
		if server == r.Server {
			continue
		}
		sum := sha256.Sum256([]byte(name + server))
		if weight := binary.BigEndian.Uint64(sum[:]); follower == "" || weight > most {
			follower, most = server, weight
		}
	}
	return follower
}
