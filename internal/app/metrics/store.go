package metrics

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rootmeta/rootmeta/internal/store"
)

// Store counts and times the requests to a database or a bucket. A directory is left as it is: it has more ways in than these.
func (r *Registry) Store(s store.Store) store.Store {
	if _, local := s.(store.Appender); local {
		return s
	}
	m := &measuredStore{
		Store: s,
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "rootmeta_store_requests_total",
			Help: "Requests to the store, each with its retries."}, []string{"operation", "outcome"}),
		took: prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "rootmeta_store_duration_seconds",
			Help: "Time taken by a request to the store."}, []string{"operation"}),
	}
	r.registry.MustRegister(m.requests, m.took)
	return m
}

type measuredStore struct {
	store.Store
	requests *prometheus.CounterVec
	took     *prometheus.HistogramVec
}

func (m *measuredStore) measure(ctx context.Context, operation string, began time.Time, err *error) {
	outcome := "failed"
	switch {
	case *err == nil, errors.Is(*err, fs.ErrExist), errors.Is(*err, fs.ErrNotExist): // The store has answered.
		outcome = "ok"
	case errors.Is(ctx.Err(), context.Canceled):
		outcome = "canceled"
	}
	m.requests.WithLabelValues(operation, outcome).Inc()
	m.took.WithLabelValues(operation).Observe(time.Since(began).Seconds())
}

func (m *measuredStore) Create(ctx context.Context, name string, data []byte) (err error) {
	defer m.measure(ctx, "create", time.Now(), &err)
	return m.Store.Create(ctx, name, data)
}

func (m *measuredStore) Get(ctx context.Context, name string) (_ []byte, err error) {
	defer m.measure(ctx, "get", time.Now(), &err)
	return m.Store.Get(ctx, name)
}

func (m *measuredStore) Peek(ctx context.Context, name string, offset, limitBytes int64) ([]byte, error) {
	peeker, ok := m.Store.(store.Peeker)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	began := time.Now()
	data, err := peeker.Peek(ctx, name, offset, limitBytes)
	if !errors.Is(err, errors.ErrUnsupported) {
		m.measure(ctx, "get", began, &err)
	}
	return data, err
}

func (m *measuredStore) List(ctx context.Context, dir string) (_ []string, err error) {
	defer m.measure(ctx, "list", time.Now(), &err)
	return m.Store.List(ctx, dir)
}

func (m *measuredStore) Delete(ctx context.Context, names ...string) (err error) {
	defer m.measure(ctx, "delete", time.Now(), &err)
	return m.Store.Delete(ctx, names...)
}
