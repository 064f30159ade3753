package cli

import (
	"cmp"
	"context"
	"crypto/tls"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/app/proxy"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/region"
)

func proxyCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy TABLE",
		Short: "Pass each HTTP or gRPC request to the endpoint that owns its key",
		Long: `Pass each HTTP or gRPC request to the endpoint that owns its key, in a table that your own servers
serve. A request is repeated, for up to --timeout, only while it is known not to have been done.`,
		Example: "  rootmeta proxy counters --listen 127.0.0.1:8000 --key-param key\n  rootmeta proxy rooms --key-header rootmeta-key-bin",
	}
	var config node.Config
	var settings proxy.Config
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", node.DefaultProxyListen, "the `HOST:PORT` to listen on; port 0 picks a free one")
	flags.StringVar(&settings.KeyHeader, "key-header", "", "take the key from the header `NAME`; as in gRPC, one that ends in -bin is in base64")
	flags.StringVar(&settings.KeyParam, "key-param", "", "take the key from the query's parameter `NAME`")
	flags.StringVar(&config.HTTP, "http", "", "serve /metrics, /healthz and /readyz at `HOST:PORT`")
	flags.IntVar(&settings.MaxRequests, "max-requests", proxy.DefaultRequests, "refuse requests while `N` are in flight")
	flags.BoolVar(&settings.TrustForwarded, "trust-forwarded", false, "pass on callers' Forwarded, X-Forwarded-* and X-Real-IP headers; only behind a proxy that sets them")
	certFile := flags.String("tls-cert", "", "serve TLS with the certificate in this PEM `FILE`; it is read again when it changes")
	keyFile := flags.String("tls-key", "", "the PEM `FILE` of the certificate's key")
	ownerCA := flags.String("owner-ca", "", "call the owners over TLS, and trust the authorities in this PEM `FILE`")
	logLevel := flags.String("log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) (err error) {
		switch {
		case (settings.KeyHeader == "") == (settings.KeyParam == ""):
			return misuse(cmd, "give either --key-header or --key-param")
		case (*certFile == "") != (*keyFile == ""):
			return misuse(cmd, "TLS needs both --tls-cert and --tls-key")
		case config.Listen == "" || settings.MaxRequests < 1:
			return misuse(cmd, "proxy needs --listen, and --max-requests above zero")
		}
		if config.Logger, err = p.logger(*logLevel); err == nil && *certFile != "" {
			config.Certificates, err = rpc.LoadCertificates(*certFile, *keyFile, "", config.Logger)
		}
		if err == nil && *ownerCA != "" {
			settings.OwnerTLS = &tls.Config{MinVersion: tls.VersionTLS12}
			settings.OwnerTLS.RootCAs, err = rpc.LoadAuthorities(*ownerCA)
		}
		if err := cmp.Or(err, region.CheckTable(args[0])); err != nil {
			return err
		}
		config.Insecure = p.connection.insecure
		settings.Client, settings.Table = c, args[0]
		return node.RunProxy(ctx, config, settings, func(address string) { p.sayReady(address, config.Logger) })
	})
}
