package ui

import (
	"context"
	"net/url"
	"time"

	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const maxPlacementLines = 20

// A placement is the first of the pins, and of the changes that the planner would make.
type placement struct {
	Paused bool          `json:"paused"`
	Pins   []pin         `json:"pins,omitempty"`
	Steps  []plannedStep `json:"steps,omitempty"`
	More   int           `json:"more"`
}

type pin struct {
	Table  string `json:"table"`
	Start  string `json:"start"`
	End    string `json:"end"`
	Server string `json:"server"`
	Zone   string `json:"zone"`
	Alone  bool   `json:"alone"`
}

type plannedStep struct {
	Kind   string `json:"kind"`
	Table  string `json:"table"`
	To     string `json:"to"`
	Reason string `json:"reason"`
}

// Rest is a usual round of the planner, so that the page at most doubles its work.
func (placement) Rest() time.Duration { return 5 * time.Second }

func (p *Page) placement(ctx context.Context, _ url.Values) (placement, error) {
	return p.placements.Get(ctx, struct{}{})
}

func (p *Page) readPlacement(ctx context.Context, _ struct{}) (found placement, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pins, err := session.CallMaster(ctx, p.Client.Session(), "list pins", wire.AdminClient.Pins, &wire.PinsRequest{})
	if err != nil {
		return found, err
	}
	for _, m := range pins.GetPins()[:min(len(pins.GetPins()), maxPlacementLines)] {
		keys := m.GetRange()
		found.Pins = append(found.Pins, pin{m.GetTable(), region.Escape(string(keys.GetStart())), region.Escape(string(keys.GetEnd())), m.GetServer(), m.GetZone(), m.GetAlone()})
	}
	plan, err := session.CallMaster(ctx, p.Client.Session(), "plan", wire.AdminClient.Plan, &wire.PlanRequest{})
	for _, m := range plan.GetSteps()[:min(len(plan.GetSteps()), maxPlacementLines)] {
		found.Steps = append(found.Steps, plannedStep{m.GetKind(), m.GetTable(), m.GetTo(), m.GetReason()})
	}
	found.Paused = plan.GetPaused()
	found.More = len(pins.GetPins()) + len(plan.GetSteps()) - len(found.Pins) - len(found.Steps)
	return found, err
}
