// Counters is an HTTP service of per-key counters. Run any number of copies: no increment is lost
// or counted twice, whichever copy is killed or frozen. A caller numbers its increments upwards
// from 1, and repeats POST /count?key=K&caller=C&seq=N until it gets 200. GET /count?key=K reads.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

const table, savedTable = "counters", "counts" // the first has only routes, the second the rows

type counters struct {
	routes, saved *client.Table
	server        *regionserver.Server
	regions       sync.Map // by epoch: a *memory
}

type memory struct {
	sync.Mutex
	rows map[string]client.Row // each has a "count", its owner's "epoch", and each caller's last "seq:"
}

func (c *counters) Open(_ context.Context, a regionserver.Assignment) error {
	c.regions.Store(a.Route.Epoch, &memory{rows: map[string]client.Row{}})
	return nil
}

func (c *counters) Close(_ context.Context, r regionserver.Release) error {
	c.regions.Delete(r.Route.Epoch) // Nothing is left to save: a copy that is killed gets no Close.
	return nil
}

// add counts an increment, unless the caller's seq has been counted, and returns the count.
func (c *counters) add(ctx context.Context, epoch uint64, key, caller string, seq uint64) (count string, err error) {
	open, _ := c.regions.Load(epoch) // Serve keeps the region open.
	m := open.(*memory)
	m.Lock()
	defer m.Unlock()
	row, known := m.rows[key]
	if !known {
		if row, err = c.saved.Get(ctx, key); errors.Is(err, region.ErrNoRow) {
			row.Columns = map[string]string{"count": "0"}
		} else if err != nil {
			return "", err
		}
	}
	switch {
	case number(row.Columns["epoch"]) > epoch:
		return "", region.Errorf(region.ErrStaleRoute, "the counter has a newer owner")
	case seq > number(row.Columns["seq:"+caller]):
		row.Columns["count"], row.Columns["seq:"+caller] = fmt.Sprint(number(row.Columns["count"])+1), fmt.Sprint(seq)
	case known:
		return row.Columns["count"], nil
	}
	// The fence: once this is saved, an earlier owner finds the version changed, and then the epoch higher.
	row.Columns["epoch"] = fmt.Sprint(epoch)
	if row.Version, err = c.saved.Put(ctx, key, row.Columns, client.IfVersion(row.Version)); err != nil {
		delete(m.rows, key)
		return "", err
	}
	m.rows[key] = row
	return row.Columns["count"], nil
}

// ServeHTTP answers for any key, by passing the request to /owned on the key's owner.
func (c *counters) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	key, caller, seq := r.FormValue("key"), r.FormValue("caller"), number(r.FormValue("seq"))
	reply, err := "", region.Errorf(region.ErrInvalid, "GET with a key, or POST with a key, a caller and a seq above 0")
	valid := r.Method == http.MethodGet && seq == 0 || r.Method == http.MethodPost && seq > 0 && caller != ""
	if valid && r.URL.Path == "/owned" {
		err = c.server.Serve(r.Context(), table, key, func(ctx context.Context, route region.Route) (err error) {
			reply, err = c.add(ctx, route.Epoch, key, caller, seq)
			return err
		})
	} else if valid {
		err = c.routes.Do(r.Context(), key, func(ctx context.Context, route region.Route) (err error) {
			reply, err = call(ctx, r.Method, "http://"+route.Endpoint+"/owned?"+r.Form.Encode())
			return err
		})
	}
	if err != nil {
		reply = err.Error()
	}
	http.Error(w, reply, region.HTTPStatus(err)) // It writes any status, 200 too, with a line of plain text.
}

// call makes one attempt. Do repeats it after ErrUnavailable, which this gives also when the outcome
// is unknown. That is right only because a repeated increment is not counted again.
func call(ctx context.Context, method, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Timeout: 2 * time.Second}).Do(request) // The owner may be frozen.
	if err != nil {
		return "", region.Errorf(region.ErrUnavailable, "%v", err)
	}
	defer response.Body.Close()
	body, cut := io.ReadAll(response.Body)
	reply := strings.TrimSpace(string(body))
	if err = region.HTTPError(response.StatusCode, reply); cut != nil || errors.Is(err, region.ErrUnknownOutcome) || errors.Is(err, region.ErrConflict) {
		return "", region.Errorf(region.ErrUnavailable, "%v", cmp.Or(cut, err))
	}
	return reply, err
}

func main() {
	config := regionserver.Config{Group: table, Logger: slog.Default()}
	flag.StringVar(&config.Cluster, "cluster", "127.0.0.1:7600", "the addresses of any rootmeta nodes")
	flag.DurationVar(&config.SessionTimeout, "session-timeout", 6*time.Second, "how long a silent copy keeps its keys")
	listen := flag.String("listen", "127.0.0.1:0", "an address at which the other copies can reach this one")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *listen)
	check(err)
	config.Endpoint = listener.Addr().String()
	cluster, err := client.Dial(ctx, config.Cluster)
	check(err)
	check(cluster.Admin().CreateTable(ctx, table, client.TableSpec{Group: config.Group}))
	check(cluster.Admin().CreateTable(ctx, savedTable, client.TableSpec{}))
	c := &counters{routes: cluster.Table(table), saved: cluster.Table(savedTable)}
	c.server, err = regionserver.Join(ctx, config, c)
	check(err)
	go func() { check((&http.Server{Handler: c, ReadHeaderTimeout: 10 * time.Second}).Serve(listener)) }()
	fmt.Println("ready", config.Endpoint)
	<-ctx.Done()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	check(c.server.Shutdown(ctx)) // It hands the regions over, while this copy still answers.
}

func check(err error) {
	if err != nil && !errors.Is(err, region.ErrExists) { // Another copy may have made the tables.
		log.Fatal(err)
	}
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64) // An absent column is 0.
	return n
}
