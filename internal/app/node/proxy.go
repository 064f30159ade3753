package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/app/api"
	"github.com/rootmeta/rootmeta/internal/app/metrics"
	"github.com/rootmeta/rootmeta/internal/app/proxy"
	"github.com/rootmeta/rootmeta/region"
)

// DefaultProxyListen is where a proxy listens unless it is told.
const DefaultProxyListen = "127.0.0.1:7620"

// proxyDrainTimeout is how long a proxy that stops lets requests finish.
const proxyDrainTimeout = gatewayTimeout

// RunProxy serves a proxy until ctx ends, and calls ready with its address. Of the config it takes Listen,
// HTTP, Certificates, Insecure and Logger.
func RunProxy(ctx context.Context, config Config, settings proxy.Config, ready func(address string)) error {
	n := &Node{config: config, ending: newEnding()}
	defer n.Crash()
	b, err := binding{advertisedHost: "localhost"}.forHTTP("--listen", config.Listen)
	web, webErr := b.forHTTP("--http", config.HTTP)
	if err := cmp.Or(err, webErr); err != nil {
		return err
	}
	if !config.Insecure && config.Certificates == nil && (!b.loopback() || config.HTTP != "" && !web.loopback()) {
		return region.Errorf(region.ErrInvalid, "listening beyond loopback needs TLS (--tls-cert, --tls-key); or give --insecure")
	}
	registry := metrics.New()
	settings.Metrics, settings.Log = registry.Registerer(), config.Logger
	handler := proxy.New(settings)
	defer handler.Close()
	if config.HTTP != "" {
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", registry.Handler())
		mux.HandleFunc("GET /healthz", probe(ctx.Err))
		mux.HandleFunc("GET /readyz", probe(ctx.Err))
		address, _, err := n.listenHTTP(ctx, web, admit.HTTPConnections(config.Logger), maxHeaderBytes, mux)
		if err != nil {
			return err
		}
		config.Logger.Info("serving the metrics and the probes", "http", address)
	}
	listener, address, err := b.listen(ctx)
	if err != nil {
		return err
	}
	// Streams have no end in sight, so only headers and idle connections are timed here. The handler times stalls.
	server := &http.Server{
		Handler: handler, Protocols: &http.Protocols{}, MaxHeaderBytes: 4 * maxHeaderBytes, ReadHeaderTimeout: httpReadTimeout, IdleTimeout: httpIdleConnection,
		HTTP2: handler.HTTP2(), ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	listener = admit.GRPCConnections(config.Limits, config.Logger, false).Bound(listener)
	if config.Certificates != nil {
		secure := config.Certificates.Server()
		secure.NextProtos = []string{"h2", "http/1.1"}
		listener = tls.NewListener(listener, secure)
	}
	drain := api.Drainable(server, listener)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	ready(address)
	select {
	case err := <-failed:
		return fmt.Errorf("serving %s: %w", address, err)
	case <-ctx.Done():
	}
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), proxyDrainTimeout)
	defer cancel()
	drain(patience)
	return nil
}
