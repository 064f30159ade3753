package limits

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

// The crowd's replies are more than the server's memory.
const callers, largeBytes = 1000, 1_000_000

// startLarge returns a server with a large row, and a table whose routes together are as large.
func startLarge(t *testing.T) caller {
	s := startServer(t, memoryCap(serverMiB), "--api=127.0.0.1:0")
	must(t, errOf(s.Admin().PauseBalancer(t.Context())))
	must(t, errOf(s.Table("t").Put(t.Context(), "large", map[string]string{"v": noise(0, largeBytes)})))
	must(t, errOf(s.Admin().Checkpoint(t.Context(), "t"))) // From a chunk, each read has a copy of its own.
	var keys []string
	for i := range 2 * largeBytes / region.MaxKeyBytes {
		keys = append(keys, fmt.Sprintf("%04d%x", i, noise(i, region.MaxKeyBytes/2-2)))
	}
	must(t, s.Admin().CreateTable(t.Context(), "wide", client.TableSpec{SplitKeys: keys}))
	return newCaller(t, s)
}

// A read returns how many bytes it got.
type read func() (int, error)

func sized[Reply proto.Message](reply Reply, err error) (int, error) { return proto.Size(reply), err }

func (c caller) getLarge(from grpc.ClientConnInterface) (int, error) {
	return sized(wire.NewRowsClient(from).Get(c.ctx, c.largeRow()))
}

func (c caller) largeRow() *wire.GetRequest {
	return &wire.GetRequest{Target: &wire.Target{Table: "t", Key: []byte("large"), Epoch: c.table.GetEpoch()}}
}

func overloaded(err error) bool {
	return errors.Is(err, region.ErrUnavailable) && strings.Contains(err.Error(), "overloaded")
}

func (c caller) overHTTP(path string) read {
	c.awaitLog(c.t, "serving the HTTP API")
	address := regexp.MustCompile(`api=(\S+)`).FindStringSubmatch(c.logged(c.t))[1]
	return func() (int, error) {
		request, err := http.NewRequestWithContext(c.ctx, http.MethodGet, "http://"+address+path, nil)
		if err != nil {
			return 0, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		if response.StatusCode == http.StatusServiceUnavailable {
			body, _ := io.ReadAll(response.Body)
			return 0, region.Errorf(region.ErrUnavailable, "%s", body)
		}
		n, err := io.Copy(io.Discard, response.Body)
		return int(n), err
	}
}

func TestACrowdThatAsksForLargeRepliesIsServedOrRefusedByName(t *testing.T) {
	for name, reader := range map[string]func(c caller) read{
		"gets": func(c caller) read { return func() (int, error) { return c.getLarge(c.rows) } },
		"gets, each on its own connection": func(c caller) read {
			skipUnlessSlow(c.t)
			route, err := c.Table("t").Locate(c.ctx, "")
			must(c.t, err)
			return func() (int, error) {
				pool := rpc.NewPool(rpc.Credentials{})
				defer pool.Close()
				return c.getLarge(pool.Conn(route.Server))
			}
		},
		"gets of an unsaved row": func(c caller) read {
			must(c.t, errOf(c.Table("t").Put(c.ctx, "large", map[string]string{"v": noise(1, largeBytes)})))
			return func() (int, error) { return c.getLarge(c.rows) }
		},
		"gets in batches": func(c caller) read {
			skipUnlessSlow(c.t)
			return func() (int, error) {
				row, err := c.Table("t").Get(c.ctx, "large")
				return len(row.Columns["v"]), err
			}
		},
		"scans": func(c caller) read {
			return func() (int, error) {
				return sized(wire.NewRowsClient(c.rows).Scan(c.ctx, &wire.ScanRequest{Target: c.table}))
			}
		},
		"lists of routes": func(c caller) read {
			return func() (int, error) {
				return sized(wire.NewIndexClient(c.rows).List(c.ctx, &wire.ListRequest{Target: c.index}))
			}
		},
		"lookups": func(c caller) read {
			skipUnlessSlow(c.t)
			query := &wire.Query{Target: c.index, Probes: [][]byte{[]byte(meta.Probe("wide", ""))}, Prefetch: 31}
			request := &wire.LookupRequest{Queries: slices.Repeat([]*wire.Query{query}, 8)}
			return func() (int, error) { return sized(wire.NewIndexClient(c.rows).Lookup(c.ctx, request)) }
		},
		"changes of routes": func(c caller) read {
			skipUnlessSlow(c.t)
			return func() (int, error) {
				return sized(wire.NewIndexClient(c.rows).Changes(c.ctx, &wire.ChangesRequest{Target: c.index}))
			}
		},
		"the gateway's routes": func(c caller) read {
			request := &wire.LocateRequest{Table: "wide", Keys: slices.Repeat([][]byte{[]byte("0100")}, largeBytes/region.MaxKeyBytes)}
			return func() (int, error) { return sized(wire.NewGatewayClient(c.master).Locate(c.ctx, request)) }
		},
		"the gateway's rows": func(c caller) read {
			skipUnlessSlow(c.t)
			return func() (int, error) {
				return sized(wire.NewGatewayClient(c.master).GetRow(c.ctx, &wire.RowRequest{Table: "t", Key: []byte("large")}))
			}
		},
		"rows over HTTP": func(c caller) read { return c.overHTTP("/v1/rows?table=t") },
		"a row that JSON makes six times as long": func(c caller) read {
			skipUnlessSlow(c.t)
			must(c.t, errOf(c.Table("t").Put(c.ctx, "large", map[string]string{"v": strings.Repeat("\x01", largeBytes)})))
			return c.overHTTP("/v1/row?table=t&key=large")
		},
		"routes over HTTP": func(c caller) read { return c.overHTTP("/v1/routes?table=wide") },
	} {
		t.Run(name, func(t *testing.T) {
			c := startLarge(t)
			ask := reader(c)
			var crowd errgroup.Group
			var served atomic.Int64
			for range callers {
				crowd.Go(func() error {
					switch n, err := ask(); {
					case overloaded(err):
					case err != nil:
						return err
					case n < largeBytes/2:
						return fmt.Errorf("a reply has only %d bytes", n)
					default:
						served.Add(1)
					}
					return nil
				})
			}
			must(t, crowd.Wait())
			if t.Logf("%d were served", served.Load()); served.Load() == 0 {
				t.Error("the server did no work")
			}
			c.put(t, "after the crowd")
		})
	}
}

func TestACallerWhoTakesNoRepliesKeepsNobodyElseOut(t *testing.T) {
	c := startLarge(t)
	route, err := c.Table("t").Locate(c.ctx, "")
	must(t, err)
	pool := rpc.NewPool(rpc.Credentials{}, grpc.WithStaticStreamWindowSize(64<<10))
	defer pool.Close()
	var unread []grpc.ClientStream
	for range callers {
		call, err := pool.Conn(route.Server).NewStream(c.ctx, &grpc.StreamDesc{}, wire.Rows_Get_FullMethodName)
		must(t, err)
		must(t, call.SendMsg(c.largeRow()))
		unread = append(unread, call)
	}
	for _, call := range unread {
		must(t, errOf(call.Header())) // The server has queued its reply, or refused it.
	}
	if row, err := c.Table("t").Get(c.ctx, "large"); err != nil || row.Columns["v"] != noise(0, largeBytes) {
		t.Errorf("another caller got %d bytes, and %v", len(row.Columns["v"]), err)
	}
	c.put(t, "beside it")
}
