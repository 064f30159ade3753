package root

import (
	"encoding/json"

	"github.com/rootmeta/rootmeta/region"
)

// A Pointer is the route of -ROOT-, as the coordinator holds it: readable JSON.
type Pointer struct {
	Server    string `json:"server"`
	StartCode uint64 `json:"start_code"`
	Epoch     uint64 `json:"epoch"`
}

// PointerTo returns the pointer to a route of -ROOT-.
func PointerTo(r region.Route) Pointer {
	return Pointer{Server: r.Server, StartCode: r.StartCode, Epoch: r.Epoch}
}

// ParsePointer reads a pointer's JSON.
func ParsePointer(data []byte) (Pointer, error) {
	var p Pointer
	if err := json.Unmarshal(data, &p); err != nil {
		return Pointer{}, region.Errorf(region.ErrDamaged, "the root pointer is not JSON: %v", err)
	}
	if p.Server == "" {
		return Pointer{}, region.Errorf(region.ErrDamaged, "the root pointer names no server")
	}
	return p, nil
}

// Route returns the route that the pointer stands for.
func (p Pointer) Route() region.Route {
	return region.Route{Region: rootRegion(), Server: p.Server, StartCode: p.StartCode, Epoch: p.Epoch}
}
