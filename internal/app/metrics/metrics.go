// Package metrics measures one process for Prometheus, and its methods for the status page too.
//
// No label holds a region, a key or any other text of a caller's, so the number of series does not
// grow with the data. Once a method has been called, measuring another call takes no lock and
// allocates nothing, but for a [Meter]'s tally every few seconds. Whatever can be read off the process
// is read when it is scraped.
package metrics

import (
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/rootmeta/rootmeta/internal/base/version"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

const maxScrapes = 8 // in flight

// A Registry holds the metrics of one process, which may run several servers.
type Registry struct {
	registry    *prometheus.Registry
	all, health http.Handler

	requests, staleRoutes, methods                     *prometheus.CounterVec
	latency, journal, checkpoint, methodTime, lateness *prometheus.HistogramVec
}

// New returns a registry that has the metrics of the Go runtime and of the process, and no server yet.
func New() *Registry {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	quick := []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10}
	slow := []float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 120}
	r := &Registry{
		registry:    prometheus.NewRegistry(),
		requests:    counter("rootmeta_requests_total", "Calls answered, by how they ended.", "server", "method", "outcome"),
		staleRoutes: counter("rootmeta_stale_routes_total", "Requests and lookups refused because their route was stale.", "server"),
		latency:     histogram("rootmeta_request_duration_seconds", "Time taken to answer a call.", quick, "server", "method"),
		journal:     histogram("rootmeta_journal_write_duration_seconds", "Time taken to make a batch of writes durable.", quick, "server"),
		checkpoint:  histogram("rootmeta_checkpoint_duration_seconds", "Time taken to write a region's image.", slow, "server"),
		methods:     counter("rootmeta_method_runs_total", "Runs of the methods of objects, by how they ended.", "server", "table", "method", "outcome"),
		methodTime:  histogram("rootmeta_method_duration_seconds", "Time taken by a method of an object itself.", quick, "server", "table", "method"),
		lateness:    histogram("rootmeta_alarm_lateness_seconds", "How long after its time an alarm's handler began.", slow, "server", "table"),
	}
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "rootmeta_build_info", Help: "Always 1; the label has the version.", ConstLabels: prometheus.Labels{"version": version.String()},
	})
	build.Set(1)
	r.registry.MustRegister(r.requests, r.staleRoutes, r.latency, r.journal, r.checkpoint, r.methods, r.methodTime, r.lateness, build,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	options := promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError}
	r.all, r.health = promhttp.HandlerFor(r.registry, options), promhttp.HandlerFor(prometheus.GathererFunc(r.gatherHealth), options)
	return r
}

// Registerer takes the metrics of another package.
func (r *Registry) Registerer() prometheus.Registerer { return r.registry }

// Handler returns a handler for scrapes.
func (r *Registry) Handler() http.Handler { return r.all }

// Health returns a handler that shows only what is up and what is down, much as the probes do.
func (r *Registry) Health() http.Handler { return r.health }

func (r *Registry) gatherHealth() ([]*dto.MetricFamily, error) {
	health := []string{"rootmeta_ready", "rootmeta_master_leading", "rootmeta_index_readable", "rootmeta_lease_held", "rootmeta_store_failing", "rootmeta_coordinator_connected"}
	families, err := r.registry.Gather()
	return slices.DeleteFunc(families, func(f *dto.MetricFamily) bool { return !slices.Contains(health, f.GetName()) }), err
}

// AddProcess reports what /readyz says, and when the certificate expires, if there is one.
func (r *Registry) AddProcess(ready func() bool, certificates *rpc.Certificates) {
	r.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "rootmeta_ready", Help: "1 while /readyz says yes."}, func() float64 { return oneIf(ready()) }))
	if certificates != nil {
		options := prometheus.GaugeOpts{Name: "rootmeta_certificate_expiry_timestamp_seconds", Help: "When the certificate that is in use expires."}
		r.registry.MustRegister(prometheus.NewGaugeFunc(options, func() float64 { return float64(certificates.Expiry().Unix()) }))
	}
}

// StoreHook returns what a server's row store tells of its "journal" writes and its "checkpoint"s.
func (r *Registry) StoreHook(server string) func(what string, took time.Duration) {
	journal, checkpoint := r.journal.WithLabelValues(server), r.checkpoint.WithLabelValues(server)
	return func(what string, took time.Duration) {
		switch what {
		case "journal":
			journal.Observe(took.Seconds())
		case "checkpoint":
			checkpoint.Observe(took.Seconds())
		}
	}
}
