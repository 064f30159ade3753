package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Restate's licence allows it here only as a fixture of the benchmarks, so it is fetched for each run.
const restatePackage, restateVersion = "@restatedev/restate-server-linux-x64", "1.7.12"

// It would otherwise report its use, and listen on every interface.
const restateConfig = `disable-telemetry = true
base-dir = %q
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-port = %s
listen-mode = "tcp"
default-num-partitions = 2
log-filter = "warn"
[admin]
bind-address = %q
[ingress]
bind-address = %q
`

// A counter adds one to a key's total.
type counter func(key string) error

// peer builds and starts a program of integration/peers, and returns its address.
func (t *trial) peer(ctx context.Context, name string, args ...string) (string, error) {
	path := filepath.Join(t.dir, name)
	if _, err := goCommand(ctx, "-C", "../peers", "build", "-o", path, "./"+name); err != nil {
		return "", err
	}
	// Dragonboat logs on standard error, so the first line is the program's own.
	p, err := t.start(name, exec.Command(path, args...))
	if err != nil {
		return "", err
	}
	return p.address(ctx)
}

func (t *trial) dragonboat(ctx context.Context) (counter, error) {
	free, err := freeAddresses(ctx, 1)
	if err != nil {
		return nil, err
	}
	address, err := t.peer(ctx, "dragonboat", t.newPath("raft"), free[0])
	if err != nil {
		return nil, err
	}
	conn, err := t.bareConn(address)
	return func(key string) error {
		ctx, cancel := context.WithTimeout(ctx, clientTimeout)
		defer cancel()
		return conn.Invoke(ctx, "/Counter/Add", wrapperspb.String(key), &wrapperspb.UInt64Value{})
	}, err
}

func (t *trial) restate(ctx context.Context) (counter, error) {
	r, err := t.restateServer(ctx)
	return func(key string) error { return r.add(ctx, key) }, err
}

// A restateServer is a running Restate, which calls the program of integration/peers.
type restateServer struct {
	process          *process
	web              *http.Client
	ingress, service string // URLs
}

func (r *restateServer) add(ctx context.Context, key string) error {
	return post(ctx, r.web, r.ingress+"/Counter/"+key+"/Add", "1", nil)
}

func (t *trial) restateServer(ctx context.Context) (*restateServer, error) {
	free, err := freeAddresses(ctx, 3)
	if err != nil {
		return nil, err
	}
	dir, admin, ingress := t.newPath("restate"), free[1], free[2]
	install := exec.CommandContext(ctx, "npm", "install", "--silent", "--ignore-scripts", "--no-save", "--prefix", dir, restatePackage+"@"+restateVersion)
	if out, err := install.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("npm install %s: %w\n%s", restatePackage, err, out)
	}
	_, port, _ := net.SplitHostPort(free[0])
	config := filepath.Join(dir, "restate.toml")
	if err := os.WriteFile(config, fmt.Appendf(nil, restateConfig, filepath.Join(dir, "data"), port, admin, ingress), 0o600); err != nil {
		return nil, err
	}
	server, err := t.start("restate-server", exec.Command(filepath.Join(dir, "node_modules", restatePackage, "bin", "restate-server"), "--config-file", config))
	if err != nil {
		return nil, err
	}
	service, err := t.peer(ctx, "restate")
	if err != nil {
		return nil, err
	}
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: manyCallers}}
	t.cleanup(web.CloseIdleConnections)
	r := &restateServer{process: server, web: web, ingress: "http://" + ingress, service: "http://" + service}
	var last error
	err = await(ctx, "Restate to serve", 200*time.Millisecond, func() (bool, error) {
		if last = post(ctx, web, "http://"+admin+"/deployments", `{"uri": "`+r.service+`"}`, nil); last == nil {
			last = r.add(ctx, "first")
		}
		return last == nil, nil
	})
	return r, errors.Join(err, last)
}

// post decodes the reply into answer, unless that is nil.
func post(ctx context.Context, web *http.Client, url, body string, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	reply, err := web.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s: %s", url, reply.Status, text)
	}
	if err == nil && answer != nil {
		err = json.Unmarshal(text, answer)
	}
	return err
}
