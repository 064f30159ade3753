package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rootmeta/rootmeta/internal/wire"
)

// Methods measures the methods of one server's objects.
type Methods struct {
	registry *Registry
	server   string
	messages *lazy[*messages] // by table
}

// Methods returns what a server tells of its program's methods.
func (r *Registry) Methods(server string) Methods {
	return Methods{r, server, &lazy[*messages]{create: func(table string) *messages { return r.addMessages(server, table) }}}
}

// Ran counts a run of a method.
func (m Methods) Ran(table, method, outcome string, took time.Duration) {
	m.registry.methods.WithLabelValues(m.server, table, method, outcome).Inc()
	m.registry.methodTime.WithLabelValues(m.server, table, method).Observe(took.Seconds())
}

// Rang notes how late an alarm is.
func (m Methods) Rang(table string, late time.Duration) {
	m.registry.lateness.WithLabelValues(m.server, table).Observe(late.Seconds())
}

// AddMethod starts the series of one of a server's methods, so that an alert sees their first change.
func (r *Registry) AddMethod(s Server, table, method string, isAlarm bool, parked func() []*wire.Parked) {
	options := prometheus.GaugeOpts{
		Name: "rootmeta_methods_parked", Help: "Objects for which a method is not run, since a process ended while it ran.",
		ConstLabels: prometheus.Labels{"server": s.Address, "table": table, "method": method},
	}
	r.registry.MustRegister(prometheus.NewGaugeFunc(options, func() (objects float64) {
		for _, p := range parked() {
			objects += oneIf(p.GetTable() == table && p.GetMethod() == method)
		}
		return objects
	}))
	if isAlarm {
		r.lateness.WithLabelValues(s.Address, table)
	}
}
