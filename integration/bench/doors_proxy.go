package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/regionserver"
)

// A fixedOwner is a user's server that has one value, and gives it for any key, over HTTP and over gRPC.
type fixedOwner struct {
	wire.UnimplementedGatewayServer
	value string
}

func (o fixedOwner) GetRow(context.Context, *wire.RowRequest) (*wire.Row, error) {
	return &wire.Row{Columns: wireColumns(o.value)}, nil
}

func (o fixedOwner) start(t *trial) (address string) {
	calls := grpc.NewServer()
	wire.RegisterGatewayServer(calls, o)
	body := fmt.Appendf(nil, `{"columns":{%q:%q}}`, column, o.value)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 {
			calls.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // The caller checks what it gets.
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.cleanup(server.Close)
	return server.Listener.Addr().String()
}

// doorProxy gets small and large values from a user's server through the proxy, beside doing so directly.
func doorProxy(ctx context.Context, t *trial) error {
	for _, valueBytes := range []int{smallBytes, largeBytes} {
		if err := proxyValues(ctx, t, valueBytes); err != nil {
			return err
		}
	}
	return nil
}

func proxyValues(ctx context.Context, t *trial, valueBytes int) error {
	defer t.scope()()
	node, err := t.steadyStandalone(ctx, withObjects)
	if err != nil {
		return err
	}
	p := t.basePlan("the proxy, " + byteSize(float64(valueBytes)))
	p.valueBytes = valueBytes
	direct := fixedOwner{value: rowValue(valueBytes)}.start(t)
	member, err := regionserver.Join(ctx, regionserver.Config{Cluster: node.address, Group: "bench", Endpoint: direct}, idle{})
	if err != nil {
		return err
	}
	defer abandon(ctx, member)
	free, err := freeAddresses(ctx, 2)
	if err := cmp.Or(err, node.Admin().CreateTable(ctx, doorRows, client.TableSpec{Group: "bench", Regions: uint64(p.regions)})); err != nil {
		return err
	}
	for i, key := range []string{"--key-param=key", "--key-header=key"} {
		proxy, err := t.rootmeta(ctx, []string{withObjects}, "proxy", doorRows, "--cluster", node.address, "--listen", free[i], key)
		if err != nil {
			return err
		}
		if err := proxy.listening(ctx, free[i]); err != nil {
			return err
		}
	}
	proxied := p
	p.name = "directly"
	base, baseErr := t.siteAt(p, direct, direct)
	through, throughErr := t.siteAt(proxied, free[0], free[1])
	if err := cmp.Or(baseErr, throughErr); err != nil {
		return err
	}
	return cmp.Or(t.varySite(ctx, httpDoor, []feature{getting}, base, through), t.varySite(ctx, "gRPC", []feature{getting}, base, through))
}

// siteAt returns a site that has only gets, from whatever answers at two addresses.
func (t *trial) siteAt(p plan, httpAddress, grpcAddress string) (*site, error) {
	s := &site{plan: p, api: "http://" + httpAddress, web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: manyCallers}}}
	t.cleanup(s.web.CloseIdleConnections)
	conn, err := t.bareConn(grpcAddress)
	get := gatewayThrough(conn).get
	s.doors = map[string]door{httpDoor: s.httpDoor(), "gRPC": {get: func(ctx context.Context, key string) (string, error) {
		return get(metadata.AppendToOutgoingContext(ctx, "key", key), key)
	}}}
	return s, err
}
