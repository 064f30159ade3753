// Leaderboard ranks any number of players in each game. A call reads only the entries that it needs.
//
//	go run . standalone
//	rootmeta call leaderboard chess submit '{"player": "white", "points": 1200}'
//	rootmeta call leaderboard chess top 10
package main

import (
	"context"
	"fmt"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

// A Score is a player's points.
type Score struct {
	Player string `json:"player"`
	Points uint64 `json:"points"`
}

// rank sorts as the points do.
func (s Score) rank() string { return fmt.Sprintf("%020d/%s", s.Points, s.Player) }

var (
	Submit = object.NewMethod[Score, Score]("leaderboard", "submit")
	Top    = object.NewQuery[int, []Score]("leaderboard", "top")
)

// submit returns the player's best score. Both maps change together, or neither does.
func submit(_ context.Context, o *object.Object, s Score) (Score, error) {
	best, ranks := object.Map[Score](o, "player/").At(s.Player), object.Map[Score](o, "rank/")
	if old, found := best.Lookup(); found && old.Points >= s.Points {
		return old, nil
	} else if found {
		ranks.At(old.rank()).Delete()
	}
	best.Set(s)
	ranks.At(s.rank()).Set(s)
	return s, nil
}

func top(_ context.Context, o *object.Object, n int) ([]Score, error) {
	scores := []Score{}
	for _, s := range object.Map[Score](o, "rank/").Descend(region.Range{}) {
		if len(scores) >= n {
			break
		}
		scores = append(scores, s)
	}
	return scores, nil
}

var handlers = []object.Handler{Submit.Handle(submit), Top.Handle(top)}

func main() { server.Main(handlers...) }
