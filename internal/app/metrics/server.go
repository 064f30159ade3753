package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/coord"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

// A Server is a master or a region server of this process.
type Server struct {
	Address     string
	Coordinator coord.Coordinator
	// Client and Pool are the server's own ways into the cluster.
	Client *client.Client
	Pool   *rpc.Pool
}

// AddRegionServer reports a region server. serving returns its number of regions, and whether it holds its lease.
func (r *Registry) AddRegionServer(s Server, serving func() (regions uint64, leased bool), failing func() bool) {
	r.addServer(s)
	r.gauge(s, "rootmeta_store_failing", "1 while the server cannot read or write the store.", func() float64 { return oneIf(failing()) })
	r.gauge(s, "rootmeta_regions_served", "Regions that the server answers for.", func() float64 {
		regions, _ := serving()
		return float64(regions)
	})
	r.gauge(s, "rootmeta_lease_held", "1 while the server holds its lease, without which it serves nothing.", func() float64 {
		_, leased := serving()
		return oneIf(leased)
	})
}

// AddDamage reports how many regions a region server has found damaged, given their counts by table.
func (r *Registry) AddDamage(s Server, damaged func() map[string]uint32) {
	r.gauge(s, "rootmeta_regions_damaged", "Regions that the server has found damaged.", func() (regions float64) {
		for _, n := range damaged() {
			regions += float64(n)
		}
		return regions
	})
}

// AddMaster reports a master, and while it leads the whole cluster. A process has at most one.
func (r *Registry) AddMaster(s Server, leading func() bool) {
	r.addServer(s)
	r.gauge(s, "rootmeta_master_leading", "1 on the master, 0 on a standby.", func() float64 { return oneIf(leading()) })
	r.registry.MustRegister(newCensus(s, leading))
}

func (r *Registry) addServer(s Server) {
	r.gauge(s, "rootmeta_coordinator_connected", "1 while the server has a session with ZooKeeper.", func() float64 {
		view, _ := s.Coordinator.View()
		return oneIf(view.Connected)
	})
	r.counter(s, "rootmeta_route_cache_hits_total", "Keys that the server found in its own cache of routes.", func() uint64 { return s.Client.Stats().Hits })
	r.counter(s, "rootmeta_route_cache_misses_total", "Keys that the server had to look up.", func() uint64 { return s.Client.Stats().Misses })
}

func (r *Registry) gauge(s Server, name, help string, read func() float64) {
	options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"server": s.Address}}
	r.registry.MustRegister(prometheus.NewGaugeFunc(options, read))
}

func (r *Registry) counter(s Server, name, help string, read func() uint64) {
	options := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"server": s.Address}}
	r.registry.MustRegister(prometheus.NewCounterFunc(options, func() float64 { return float64(read()) }))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
