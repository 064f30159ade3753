// Counters is an HTTP service of per-key counters. Run any number of copies: each key has one
// owner at a time, and no increment is lost or counted twice, whichever copy is killed or frozen.
//
//	POST /count?key=K&caller=C&seq=N   adds one to K, unless C's increment N of it has been counted
//	GET  /count?key=K                  reads K
//
// A caller numbers its increments upwards from 1, and repeats each until it gets 200.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

const (
	group      = "counters"
	table      = "counters" // routes keys to the group's servers, and has no rows
	savedTable = "counts"   // an ordinary table of rows
	patience   = 10 * time.Second
)

func main() {
	config := regionserver.Config{Group: group, Logger: slog.Default()}
	flag.StringVar(&config.Cluster, "cluster", "127.0.0.1:7600", "the addresses of any rootmeta nodes")
	flag.DurationVar(&config.SessionTimeout, "session-timeout", 6*time.Second, "how long a silent copy keeps its keys")
	listen := flag.String("listen", "127.0.0.1:0", "an address at which the other copies can reach this one")
	flag.Parse()
	if err := run(config, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(config regionserver.Config, listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	config.Endpoint = listener.Addr().String()
	c, err := client.Dial(ctx, config.Cluster)
	if err != nil {
		return err
	}
	defer c.Close()
	for name, spec := range map[string]client.TableSpec{table: {Group: group}, savedTable: {}} {
		if err := c.Admin().CreateTable(ctx, name, spec); err != nil && !errors.Is(err, region.ErrExists) {
			return err
		}
	}

	handler := &counters{saved: c.Table(savedTable)}
	server, err := regionserver.Join(ctx, config, handler)
	if err != nil {
		return err
	}
	web := &http.Server{Handler: newMux(c.Table(table), server, handler), ReadHeaderTimeout: patience}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	fmt.Println("ready", config.Endpoint)
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// Hand the regions over first, and keep answering until that is done.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return errors.Join(err, server.Shutdown(ctx), web.Shutdown(ctx))
}
