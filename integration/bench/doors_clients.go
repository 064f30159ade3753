package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"os/exec"
	"strings"

	"google.golang.org/grpc"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
)

const (
	goDoor      = "Go"
	httpDoor    = "HTTP"
	gatewayDoor = "gRPC to any node"
	ownerDoor   = "gRPC to the owner"
	commandDoor = "a command"
)

// A door is one interface, used as its manual says. The last three are nil where it has no such thing.
type door struct {
	get   func(ctx context.Context, key string) (value string, _ error)
	put   func(ctx context.Context, key, value string, ifVersion *uint64) (version uint64, _ error)
	call  func(ctx context.Context, m textMethod, key, argument, idempotencyKey string) (reply string, _ error)
	scan  func(ctx context.Context, from string, limit int) (rows int, _ error)
	write func(ctx context.Context, batch []client.Mutation) error
	watch func(ctx context.Context, key string) iter.Seq2[string, error]
}

func (s *site) goDoor() door {
	table := s.user.Table(doorRows)
	return door{
		get: func(ctx context.Context, key string) (string, error) {
			row, err := table.Get(ctx, key)
			return row.Columns[column], err
		},
		put: func(ctx context.Context, key, value string, ifVersion *uint64) (uint64, error) {
			if ifVersion != nil {
				return table.Put(ctx, key, map[string]string{column: value}, client.IfVersion(*ifVersion))
			}
			return table.Put(ctx, key, map[string]string{column: value})
		},
		call: func(ctx context.Context, m textMethod, key, argument, idempotencyKey string) (string, error) {
			if idempotencyKey != "" {
				return m.Call(ctx, s.user, key, argument, object.IdempotencyKey(idempotencyKey))
			}
			return m.Call(ctx, s.user, key, argument)
		},
		scan: func(ctx context.Context, from string, limit int) (rows int, _ error) {
			for _, err := range table.Scan(ctx, region.Range{Start: from}, client.Limit(limit)) {
				if err != nil {
					return 0, err
				}
				rows++
			}
			return rows, nil
		},
		write: func(ctx context.Context, batch []client.Mutation) error {
			results, err := table.Write(ctx, batch)
			for _, result := range results {
				err = cmp.Or(err, result.Err)
			}
			return err
		},
		watch: func(ctx context.Context, key string) iter.Seq2[string, error] {
			return readText.Watch(ctx, s.user, key, "")
		},
	}
}

// An answer has the fields of JSON that the API and the commands give.
type answer struct {
	Version uint64            `json:"version"`
	Columns map[string]string `json:"columns"`
	Reply   string            `json:"reply"`
	Rows    []answer          `json:"rows"`
	Next    string            `json:"next"`
}

func quoted(text string) []byte {
	data, _ := json.Marshal(text) // Any string can be.
	return data
}

// open returns the body of a request that has succeeded.
func (s *site) open(ctx context.Context, verb, path string, body []byte, idempotencyKey string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, verb, s.api+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if s.userToken != "" {
		request.Header.Set("Authorization", "Bearer "+s.userToken)
	}
	if idempotencyKey != "" {
		request.Header.Set("Idempotency-Key", idempotencyKey)
	}
	reply, err := s.web.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body) // It only adds to the error.
		return nil, fmt.Errorf("%s %s answered %s: %s", verb, path, reply.Status, text)
	}
	return reply.Body, nil
}

func (s *site) ask(ctx context.Context, verb, path string, body []byte, idempotencyKey string) (a answer, _ error) {
	reply, err := s.open(ctx, verb, path, body, idempotencyKey)
	if err != nil {
		return a, err
	}
	defer reply.Close()
	text, err := io.ReadAll(reply)
	err = cmp.Or(err, json.Unmarshal(text, &a))
	return a, err
}

// httpDoor has keys that need no escapes.
func (s *site) httpDoor() door {
	const rowPath, objectQuery = "/v1/row?table=" + doorRows + "&key=", "?table=" + spreadCounters + "&key="
	return door{
		get: func(ctx context.Context, key string) (string, error) {
			a, err := s.ask(ctx, http.MethodGet, rowPath+key, nil, "")
			return a.Columns[column], err
		},
		put: func(ctx context.Context, key, value string, ifVersion *uint64) (uint64, error) {
			path := rowPath + key
			if ifVersion != nil {
				path += fmt.Sprint("&if_version=", *ifVersion)
			}
			a, err := s.ask(ctx, http.MethodPut, path, fmt.Appendf(nil, `{"columns":{%q:%s}}`, column, quoted(value)), "")
			return a.Version, err
		},
		call: func(ctx context.Context, m textMethod, key, argument, idempotencyKey string) (string, error) {
			a, err := s.ask(ctx, http.MethodPost, "/v1/call"+objectQuery+key+"&method="+m.Name, quoted(argument), idempotencyKey)
			return a.Reply, err
		},
		scan: func(ctx context.Context, from string, limit int) (rows int, err error) {
			a := answer{Next: fmt.Sprintf("/v1/rows?table=%s&from=%s&limit=%d", doorRows, from, limit)}
			for err == nil && rows < limit && a.Next != "" {
				a, err = s.ask(ctx, http.MethodGet, a.Next, nil, "")
				rows += len(a.Rows)
			}
			return min(rows, limit), err
		},
		watch: func(ctx context.Context, key string) iter.Seq2[string, error] {
			return s.events(ctx, "/v1/watch"+objectQuery+key+"&method="+readText.Name+"&argument="+url.QueryEscape(`""`))
		},
	}
}

func (s *site) events(ctx context.Context, path string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		stream, err := s.open(ctx, http.MethodGet, path, nil, "")
		if err != nil {
			yield("", err)
			return
		}
		defer stream.Close()
		for lines := bufio.NewScanner(stream); lines.Scan(); {
			if data, found := bytes.CutPrefix(lines.Bytes(), []byte("data:")); found {
				var a answer
				if err := json.Unmarshal(data, &a); !yield(a.Reply, err) {
					return
				}
			}
		}
	}
}

func wireColumns(value string) []*wire.Column {
	return []*wire.Column{{Name: column, Value: []byte(value)}}
}

func wireCall(to *wire.Target, m textMethod, argument, idempotencyKey string) *wire.CallRequest {
	return &wire.CallRequest{
		Target: to, Method: m.Name, Argument: quoted(argument), ReadOnly: m.ReadOnly,
		RequestId: rpc.NewRequestID(), IdempotencyKey: []byte(idempotencyKey),
	}
}

func wireValue(row *wire.Row, err error) (string, error) {
	return rpc.Columns(row.GetColumns())[column], err
}

func wireReply(response *wire.CallResponse, err error) (reply string, _ error) {
	if err := cmp.Or(err, rpc.Error(response.GetError())); err != nil {
		return "", err
	}
	err = json.Unmarshal(response.GetReply(), &reply)
	return reply, err
}

// gatewayThrough is a generated client that knows of no routes.
func gatewayThrough(conn *grpc.ClientConn) door {
	gateway := wire.NewGatewayClient(conn)
	return door{
		get: func(ctx context.Context, key string) (string, error) {
			return wireValue(gateway.GetRow(ctx, &wire.RowRequest{Table: doorRows, Key: []byte(key)}))
		},
		put: func(ctx context.Context, key, value string, ifVersion *uint64) (uint64, error) {
			reply, err := gateway.WriteRow(ctx, &wire.WriteRowRequest{
				Table: doorRows, Key: []byte(key), Columns: wireColumns(value), IfVersion: ifVersion, RequestId: rpc.NewRequestID(),
			})
			return reply.GetVersion(), err
		},
		call: func(ctx context.Context, m textMethod, key, argument, idempotencyKey string) (string, error) {
			return wireReply(gateway.Call(ctx, wireCall(&wire.Target{Table: m.Table, Key: []byte(key)}, m, argument, idempotencyKey)))
		},
		scan: func(ctx context.Context, from string, limit int) (rows int, err error) {
			page := &wire.RowPage{Resume: []byte(from)}
			for err == nil && rows < limit && len(page.GetResume()) > 0 {
				page, err = gateway.ListRows(ctx, &wire.PageRequest{Table: doorRows, Range: &wire.Range{Start: page.GetResume()}, Limit: uint32(limit - rows)})
				rows += len(page.GetRows())
			}
			return rows, err
		},
	}
}

// ownersThrough is a generated client with a connection to each server. It borrows the Go client's cache of routes.
func (s *site) ownersThrough(conns map[string]*grpc.ClientConn) door {
	rows, objects := s.user.Table(doorRows), s.user.Table(spreadCounters)
	return door{
		get: func(ctx context.Context, key string) (string, error) {
			r, err := rows.Locate(ctx, key)
			if err != nil {
				return "", err
			}
			return wireValue(wire.NewRowsClient(conns[r.Server]).Get(ctx, &wire.GetRequest{Target: rpc.Target(r, key)}))
		},
		put: func(ctx context.Context, key, value string, ifVersion *uint64) (uint64, error) {
			r, err := rows.Locate(ctx, key)
			if err != nil {
				return 0, err
			}
			reply, err := wire.NewRowsClient(conns[r.Server]).Write(ctx, &wire.WriteRequest{
				Target: rpc.Target(r, key), RequestId: rpc.NewRequestID(),
				Mutations: []*wire.Mutation{{Key: []byte(key), Columns: wireColumns(value), IfVersion: ifVersion}},
			})
			if err != nil {
				return 0, err
			}
			return reply.GetResults()[0].GetVersion(), rpc.Error(reply.GetResults()[0].GetError())
		},
		call: func(ctx context.Context, m textMethod, key, argument, idempotencyKey string) (string, error) {
			r, err := objects.Locate(ctx, key)
			if err != nil {
				return "", err
			}
			return wireReply(wire.NewObjectsClient(conns[r.Server]).Call(ctx, wireCall(rpc.Target(r, key), m, argument, idempotencyKey)))
		},
	}
}

// output runs a program with none of the caller's settings.
func output(ctx context.Context, program string, args ...string) ([]byte, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = []string{}, &complaint
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &complaint)
	}
	return text, nil
}

func (s *site) commandDoor(path string) door {
	run := func(ctx context.Context, args ...string) ([]byte, error) {
		return output(ctx, path, append(args, "--json", "--cluster", s.address)...)
	}
	ask := func(ctx context.Context, args ...string) (a answer, _ error) {
		text, err := run(ctx, args...)
		err = cmp.Or(err, json.Unmarshal(text, &a))
		return a, err
	}
	return door{
		get: func(ctx context.Context, key string) (string, error) {
			a, err := ask(ctx, "get", doorRows, key)
			return a.Columns[column], err
		},
		put: func(ctx context.Context, key, value string, ifVersion *uint64) (uint64, error) {
			args := []string{"put", doorRows, key, column + "=" + value}
			if ifVersion != nil {
				args = append(args, fmt.Sprint("--if-version=", *ifVersion))
			}
			a, err := ask(ctx, args...)
			return a.Version, err
		},
		call: func(ctx context.Context, m textMethod, key, argument, idempotencyKey string) (string, error) {
			args := []string{"call", m.Table, key, m.Name, string(quoted(argument))}
			if idempotencyKey != "" {
				args = append(args, "--idempotency-key", idempotencyKey)
			}
			a, err := ask(ctx, args...)
			return a.Reply, err
		},
		scan: func(ctx context.Context, from string, limit int) (int, error) {
			text, err := run(ctx, "scan", doorRows, "--from", from, fmt.Sprint("--limit=", limit))
			return bytes.Count(text, []byte("\n")), err
		},
	}
}
