package regionserver

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// drive makes 1,000 requests a second for ten seconds, and returns the busiest region's load.
func (s *scene) drive(key func(i int) string) *wire.Load {
	s.Helper()
	for i := range 10_000 {
		if err := s.serve(key(i)); err != nil {
			s.Fatal(err)
		}
		if i%50 == 49 {
			time.Sleep(50 * time.Millisecond)
		}
	}
	if len(s.lastReport().GetLoads()) == 0 {
		s.Fatal("the report has no loads")
	}
	return s.lastReport().GetLoads()[0]
}

func TestTheRateSplitKeyDividesTheRequests(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	long := strings.Repeat("p", 4000)
	for _, c := range []struct {
		name      string
		key       func(i int) string
		low, high string // both empty for no split key
	}{
		{"uniform", func(int) string { return fmt.Sprintf("%03d", rng.IntN(1000)) }, "420", "580"},
		{"skewed", func(int) string { return fmt.Sprintf("%03d", int(1000*math.Pow(rng.Float64(), 3))) }, "070", "190"},
		{"a cycle", func(i int) string { return fmt.Sprint(i % 8) }, "4", "4"},
		{"a long common prefix", func(i int) string { return long + fmt.Sprint(i%10) }, long + "4", long + "6"},
		{"one key takes most", func(i int) string { return []string{"a", "m", "m", "m", "z"}[i%5] }, "", ""},
		{"rising keys", func(i int) string { return fmt.Sprintf("%06d", i) }, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			play(t, func(s *scene) {
				s.succeeds(s.open(route("", "", 1)))
				load := s.drive(c.key)
				if key := string(load.GetRateSplitKey()); key < c.low || key > c.high {
					s.Errorf("the split key is %.20q, want from %.20q to %.20q", key, c.low, c.high)
				}
				for _, rate := range []float64{load.GetRate(), s.lastReport().GetRate(), s.server.member.Rate(route("", "", 1))} {
					if math.Abs(rate-1000) > 100 {
						s.Errorf("a rate is %v, want about 1000", rate)
					}
				}
			})
		})
	}
}

func TestOnlyActiveRegionsAreMeasuredAndTheLargestStayInTheReport(t *testing.T) {
	play(t, func(s *scene) {
		s.handler.size = func(r region.Route) Size { return Size{Bytes: r.Epoch, Rows: 1000 - r.Epoch, SplitKey: r.Start + "m"} }
		routes := evenRoutes(500)
		s.succeeds(s.open(routes...))
		s.handler.take()
		for _, r := range routes[100:200] {
			s.answers(r.Start, nil)
		}
		time.Sleep(time.Minute)
		if measured := s.handler.take(); len(measured) != 100 {
			s.Errorf("%d calls of Measure for 100 active regions", len(measured))
		}
		s.succeeds(s.close(wire.Close_REASON_MOVING, routes[199]))
		time.Sleep(2 * time.Second)
		var epochs []uint64
		for _, load := range s.lastReport().GetLoads() {
			epochs = append(epochs, load.GetRoute().GetEpoch())
			if string(load.GetSizeSplitKey()) != string(load.GetRoute().GetStart())+"m" || load.GetRate() != 0 {
				s.Errorf("the load of a quiet region is %v", load)
			}
		}
		if want := []uint64{199, 198, 197, 196, 195, 194, 193, 192, 101, 102, 103, 104, 105, 106, 107, 108}; !slices.Equal(epochs, want) {
			s.Errorf("the report names %v, want %v", epochs, want)
		}
		s.handler.take()
		s.answers(routes[100].Start, nil)
		time.Sleep(time.Minute)
		s.called("measure 101")
	})
}

func TestARegionIsMeasuredAfterASplitAndAfterASlowCall(t *testing.T) {
	play(t, func(s *scene) {
		s.handler.size = func(region.Route) Size { return Size{Bytes: 1} }
		s.succeeds(s.succeed([]region.Route{route("", "", 1)}, route("", "m", 2)))
		time.Sleep(time.Minute)
		s.called("open 2", "measure 2")
		finish := s.occupy("a")
		time.Sleep(time.Minute + 250*time.Millisecond)
		s.handler.take()
		if err := finish(); err != nil {
			s.Fatal(err)
		}
		time.Sleep(time.Minute)
		s.called("measure 2")
	})
}

func TestTheHandlersCostStandsInForTheRate(t *testing.T) {
	play(t, func(s *scene) {
		s.handler.size = func(r region.Route) Size { return Size{Cost: []float64{0, 77, math.NaN()}[r.Epoch]} }
		s.succeeds(s.open(route("", "m", 1), route("m", "", 2)))
		s.answers("a", nil)
		s.answers("x", nil)
		time.Sleep(time.Minute)
		if report := s.lastReport(); report.GetRate() != 77 || report.GetLoads()[0].GetRate() != 77 {
			s.Errorf("the report is %v", report)
		}
	})
}

func TestAMeasureCommandMeasuresAfresh(t *testing.T) {
	play(t, func(s *scene) {
		s.handler.size = func(region.Route) Size { return Size{Bytes: 5, SplitKey: "outside"} }
		s.succeeds(s.open(route("", "m", 1)))
		routes := rpc.Pack([]region.Route{route("m", "", 2), route("", "m", 1)})
		loads := s.succeeds(s.send(&wire.Command{Command: &wire.Command_Measure{Measure: routes}})).GetLoads()
		if len(loads) != 2 || loads[0].GetError().GetKind() != "stale_route" || loads[1].GetBytes() != 5 || len(loads[1].GetSizeSplitKey()) > 0 {
			s.Errorf("the loads are %v", loads)
		}
	})
}
