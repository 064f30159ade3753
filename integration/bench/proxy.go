package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/regionserver"
)

const nginxSettings = `daemon off; master_process off; pid %[1]s.pid; error_log stderr; events {}
http {
	access_log off; keepalive_requests 1000000;
	client_body_temp_path %[1]s.d; proxy_temp_path %[1]s.d; fastcgi_temp_path %[1]s.d; uwsgi_temp_path %[1]s.d; scgi_temp_path %[1]s.d;
	upstream owner { server %[2]s; keepalive 64; keepalive_requests 1000000; }
	server { listen %[3]s; location / { proxy_pass http://owner; proxy_http_version 1.1; proxy_set_header Connection ""; } }
}`

// proxy times a small GET of one server: directly, through `rootmeta proxy`, and through nginx. All keep their connections.
func proxy(ctx context.Context, t *trial) error {
	s, err := t.steadyStandalone(ctx)
	if err != nil {
		return err
	}
	owner := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	defer owner.Close()
	direct := owner.Listener.Addr().String()
	member, err := regionserver.Join(ctx, regionserver.Config{Cluster: s.address, Group: "bench", Endpoint: direct}, idle{})
	if err != nil {
		return err
	}
	defer abandon(ctx, member)
	if err := s.Admin().CreateTable(ctx, "t", client.TableSpec{Group: "bench", Regions: 16}); err != nil {
		return err
	}
	free, err := freeAddresses(ctx, 2)
	if err != nil {
		return err
	}
	ours, err := t.rootmeta(ctx, nil, "proxy", "t", "--cluster", s.address, "--listen", free[0], "--key-param", "key")
	if err != nil {
		return err
	}
	settings := t.newPath("nginx")
	if err := os.WriteFile(settings, fmt.Appendf(nil, nginxSettings, settings, direct, free[1]), 0o600); err != nil {
		return err
	}
	theirs, err := t.start("nginx", exec.Command("nginx", "-e", "stderr", "-c", settings))
	if err != nil {
		return err
	}
	if err := cmp.Or(ours.listening(ctx, free[0]), theirs.listening(ctx, free[1])); err != nil {
		return err
	}
	through := func(address string) side {
		return func() (float64, error) {
			return oneCaller(sized(t, 500, 20), func(i int) error { return getOK(ctx, owner.Client(), "http://"+address+"/?key="+rowKey(i)) })
		}
	}
	each, err := interleave(sized(t, 21, 1), through(direct), t.profiled("proxy", through(free[0])), through(free[1]))
	if err != nil {
		return err
	}
	t.report(row{"time that the proxy adds to a GET", seconds, each[1] - each[0], each[2] - each[0], "nginx", atMost(1.5)})
	return nil
}

func getOK(ctx context.Context, web *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	reply, err := web.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && string(body) != "ok" {
		return fmt.Errorf("%s answered %s: %s", url, reply.Status, body)
	}
	return err
}
