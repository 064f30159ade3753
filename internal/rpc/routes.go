package rpc

import (
	"slices"

	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// WireRange returns r as a message.
func WireRange(r region.Range) *wire.Range {
	return &wire.Range{Start: []byte(r.Start), End: []byte(r.End)}
}

// Range undoes [WireRange]. A missing message is the whole table.
func Range(m *wire.Range) region.Range {
	return region.Range{Start: string(m.GetStart()), End: string(m.GetEnd())}
}

// Target addresses a request about key to the owner of r.
func Target(r region.Route, key string) *wire.Target {
	return &wire.Target{Table: r.Table, Key: []byte(key), Epoch: r.Epoch}
}

// WireRoute returns r as a message.
func WireRoute(r region.Route) *wire.Route {
	return &wire.Route{
		Table: r.Table, Uid: r.UID, Start: []byte(r.Start), End: []byte(r.End), Id: r.ID,
		Group: r.Group, Server: r.Server, StartCode: r.StartCode, Endpoint: r.Endpoint, Epoch: r.Epoch,
	}
}

// Route undoes [WireRoute].
func Route(m *wire.Route) region.Route {
	keys := region.Range{Start: string(m.GetStart()), End: string(m.GetEnd())}
	return region.Route{
		Region: region.Region{Table: m.GetTable(), UID: m.GetUid(), Range: keys, ID: m.GetId()},
		Group:  m.GetGroup(), Server: m.GetServer(), StartCode: m.GetStartCode(), Endpoint: m.GetEndpoint(), Epoch: m.GetEpoch(),
	}
}

// A Packer gathers routes into one message. The zero value is empty.
type Packer struct {
	// Expected is how many routes it is likely to get. Once it has to grow, it makes room for them all.
	Expected int

	routes *wire.Routes
	owners map[ownerKey]uint32 // built only once a search through the owners would be slow
}

type ownerKey struct {
	table, uid, group, server string
	startCode                 uint64
}

func keyOf(o *wire.Routes_Owner) ownerKey {
	return ownerKey{o.GetTable(), o.GetUid(), o.GetGroup(), o.GetServer(), o.GetStartCode()}
}

// Add appends a route.
func (p *Packer) Add(r region.Route) {
	m := p.Routes()
	if len(m.Ids) == cap(m.Ids) {
		p.reserve(p.Expected-len(m.Ids), max(len(r.Start), len(r.End)))
	}
	m.Owner = append(m.Owner, p.owner(ownerKey{r.Table, r.UID, r.Group, r.Server, r.StartCode}))
	m.Keys = append(append(m.Keys, r.Start...), r.End...)
	m.KeyLengths = append(m.KeyLengths, uint32(len(r.Start)), uint32(len(r.End)))
	m.Ids = append(m.Ids, r.ID)
	m.Epochs = append(m.Epochs, r.Epoch)
}

func (p *Packer) reserve(routes, keyBytes int) {
	m, routes := p.routes, max(routes, 1)
	m.Keys = slices.Grow(m.Keys, min(2*keyBytes*routes, PageBytes))
	m.Owner, m.KeyLengths = slices.Grow(m.Owner, routes), slices.Grow(m.KeyLengths, 2*routes)
	m.Ids, m.Epochs = slices.Grow(m.Ids, routes), slices.Grow(m.Epochs, routes)
}

func (p *Packer) owner(key ownerKey) uint32 {
	const maxSearched = 8
	owners := p.routes.Owners
	for i, o := range owners[:min(len(owners), maxSearched)] {
		if o.StartCode == key.startCode && keyOf(o) == key {
			return uint32(i)
		}
	}
	if i, ok := p.owners[key]; ok {
		return i
	}
	if len(owners) >= maxSearched {
		if p.owners == nil {
			p.owners = map[ownerKey]uint32{}
		}
		p.owners[key] = uint32(len(owners))
	}
	p.routes.Owners = append(p.routes.Owners, &wire.Routes_Owner{Table: key.table, Uid: key.uid, Group: key.group, Server: key.server, StartCode: key.startCode})
	return uint32(len(owners))
}

// Bytes returns about how large the message is.
func (p *Packer) Bytes() int {
	const routeBytes, ownerBytes = 16, 600
	m := p.Routes()
	return len(m.Keys) + routeBytes*len(m.Ids) + ownerBytes*len(m.Owners)
}

// Routes returns the message.
func (p *Packer) Routes() *wire.Routes {
	if p.routes == nil {
		p.routes = &wire.Routes{}
	}
	return p.routes
}

// Pack returns routes as one message.
func Pack(routes []region.Route) *wire.Routes {
	p := Packer{Expected: len(routes)}
	for _, r := range routes {
		p.Add(r)
	}
	return p.Routes()
}

// Unpack undoes [Pack]. The keys of all the routes share one allocation, so clone those that
// are to outlive the rest.
func Unpack(m *wire.Routes) ([]region.Route, error) {
	n := len(m.GetOwner())
	if len(m.GetKeyLengths()) != 2*n || len(m.GetIds()) != n || len(m.GetEpochs()) != n {
		return nil, region.Errorf(region.ErrInvalid, "the columns of a list of routes differ in length")
	}
	keys := string(m.GetKeys())
	routes := make([]region.Route, n)
	for i := range routes {
		start, end := int(m.KeyLengths[2*i]), int(m.KeyLengths[2*i+1])
		if int(m.Owner[i]) >= len(m.Owners) || start+end > len(keys) {
			return nil, region.Errorf(region.ErrInvalid, "route %d of a list points outside it", i)
		}
		o, r := m.Owners[m.Owner[i]], &routes[i]
		r.Table, r.UID, r.Group, r.Server, r.StartCode = o.GetTable(), o.GetUid(), o.GetGroup(), o.GetServer(), o.GetStartCode()
		r.Start, r.End, keys = keys[:start], keys[start:start+end], keys[start+end:]
		r.ID, r.Epoch = m.Ids[i], m.Epochs[i]
		if r.Group != "" {
			r.Endpoint = r.Server
		}
	}
	return routes, nil
}
