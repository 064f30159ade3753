package limits

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A caller sends what the Go client would refuse to.
type caller struct {
	server
	t            *testing.T
	ctx          context.Context
	master, rows grpc.ClientConnInterface
	table, index *wire.Target
}

func newCaller(t *testing.T, s server) caller {
	pool := rpc.NewPool(rpc.Credentials{})
	t.Cleanup(func() { _ = pool.Close() })
	table, err := s.Table("t").Locate(t.Context(), "")
	must(t, err)
	index, err := s.Table(region.MetaTable).Locate(t.Context(), "")
	must(t, err)
	return caller{s, t, t.Context(), pool.Conn(s.address), pool.Conn(table.Server), targetOf(table), targetOf(index)}
}

func (c caller) send(to grpc.ClientConnInterface, method string, request proto.Message) error {
	return to.Invoke(c.ctx, method, request, &emptypb.Empty{}, grpc.MaxCallSendMsgSize(2*rpc.MaxMessageBytes))
}

func (c caller) write(seal string, mutations ...*wire.Mutation) error {
	request := &wire.WriteRequest{Target: c.table, RequestId: requestID(time.Now(), 0), Seal: seal, Mutations: mutations}
	return c.send(c.rows, wire.Rows_Write_FullMethodName, request)
}

func (c caller) join(server string, session time.Duration) error {
	return c.send(c.master, wire.Membership_Join_FullMethodName, &wire.JoinRequest{Server: server, Group: "g", SessionTimeoutMillis: uint64(session.Milliseconds())})
}

// encoded returns a message that is sent as these bytes.
func encoded(data []byte) proto.Message {
	m := &emptypb.Empty{}
	m.ProtoReflect().SetUnknown(data)
	return m
}

func field(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

// emptyFields nearly fills a message.
func emptyFields(number protowire.Number) []byte { return bytes.Repeat(field(number, nil), 15<<20) }

func mutations(n int, columns ...*wire.Column) []*wire.Mutation {
	list := make([]*wire.Mutation, n)
	for i := range list {
		list[i] = &wire.Mutation{Key: fmt.Appendf(nil, "%06d", i), Columns: columns}
	}
	return list
}

// untilRefused calls try with 1, 2… and demands that just so many succeed.
func untilRefused(allowed int, try func(n int) error) error {
	for n := 1; n <= allowed; n++ {
		if try(n) != nil {
			return fmt.Errorf("number %d was refused already", n)
		}
	}
	return try(allowed + 1)
}

// badRequests are each past one limit, which is named as in docs/limits.md.
var badRequests = []struct {
	limit, want string
	send        func(caller) error
}{
	{"key", "the limit is 8192", func(c caller) error { return c.write("", &wire.Mutation{Key: make([]byte, 8193)}) }},
	{"row", "the limit is 1048576", func(c caller) error {
		return c.write("", mutations(1, &wire.Column{Name: "v", Value: make([]byte, 1<<20)})...)
	}},
	{"columns in a row", "the limit is 16384", func(c caller) error {
		return c.write("", mutations(1, slices.Repeat([]*wire.Column{{Name: "v"}}, 16_385)...)...)
	}},
	{"name of a column", "the limit is 1024", func(c caller) error {
		return c.write("", mutations(1, &wire.Column{Name: strings.Repeat("n", 1025)})...)
	}},
	{"any other name", "the limit is 255", func(c caller) error {
		return c.send(c.master, wire.Gateway_Tables_FullMethodName, &wire.TablesRequest{After: strings.Repeat("n", 256)})
	}},
	{"views on views", "at most 16 deep", func(c caller) error {
		base := "t"
		return untilRefused(16, func(n int) error {
			view := fmt.Sprint("v", n)
			defer func() { base = view }()
			return c.Admin().CreateView(c.ctx, view, base, region.Range{})
		})
	}},
	{"grants of a user", "the limit of 1000 grants", func(c caller) error {
		skipUnlessSlow(c.t)
		if _, err := c.Admin().CreateUser(c.ctx, "u"); err != nil {
			return err
		}
		return untilRefused(1000, func(n int) error {
			return errOf(c.Admin().Grant(c.ctx, "u", client.Grant{Right: "serve", Scope: fmt.Sprint("g", n)}))
		})
	}},
	{"message", "the limit is 32 MiB", func(c caller) error {
		return c.send(c.rows, wire.Rows_Write_FullMethodName, encoded(field(2, make([]byte, 32<<20))))
	}},
	{"messages within a request", "the limit is 1048576", func(c caller) error { return c.send(c.rows, wire.Rows_Write_FullMethodName, encoded(emptyFields(3))) }},
	{"messages within a request", "the limit is 1048576", func(c caller) error {
		return c.send(c.rows, wire.Rows_Write_FullMethodName, encoded(field(3, emptyFields(3))))
	}},
	{"values in a request's lists", "the limit is 10000000", func(c caller) error {
		return c.send(c.master, wire.Gateway_Locate_FullMethodName, encoded(emptyFields(2)))
	}},
	{"values in a request's lists", "the limit is 10000000", func(c caller) error {
		return c.send(c.master, wire.Membership_Expedite_FullMethodName, encoded(field(5, make([]byte, 30<<20))))
	}},
	{"headers", "16384 bytes", func(c caller) error {
		c.ctx = metadata.AppendToOutgoingContext(c.ctx, "padding", strings.Repeat("h", 16<<10))
		return c.send(c.master, wire.Gateway_Cluster_FullMethodName, &wire.ClusterRequest{})
	}},
	{"write to one region", "the limit is 100000", func(c caller) error { return c.write("", mutations(100_001)...) }},
	{"write to one region", "the limit is 16 MiB", func(c caller) error {
		return c.write("", mutations(33, &wire.Column{Name: "v", Value: make([]byte, 512<<10)})...)
	}},
	{"request id of a write", "more than 10m0s ahead", func(c caller) error {
		return c.send(c.rows, wire.Rows_Write_FullMethodName, &wire.WriteRequest{Target: c.table, RequestId: requestID(time.Now().Add(time.Hour), 0)})
	}},
	{"request id of a job", "1 to 64 bytes", func(c caller) error {
		return c.send(c.master, wire.Admin_Check_FullMethodName, &wire.CheckRequest{RequestId: strings.Repeat("i", 65)})
	}},
	{"keys in one `Locate`", "the limit is 10000", func(c caller) error {
		return c.send(c.master, wire.Gateway_Locate_FullMethodName, &wire.LocateRequest{Table: "t", Keys: make([][]byte, 10_001)})
	}},
	{"keys in one `Locate`", "the limit of 16 MiB", func(c caller) error {
		if err := c.Admin().CreateTable(c.ctx, "wide", client.TableSpec{SplitKeys: []string{strings.Repeat("k", region.MaxKeyBytes)}}); err != nil {
			return err
		}
		return c.send(c.master, wire.Gateway_Locate_FullMethodName, &wire.LocateRequest{Table: "wide", Keys: make([][]byte, 10_000)})
	}},
	{"queries in one `Lookup`", "the limit is 16384", func(c caller) error {
		return c.send(c.rows, wire.Index_Lookup_FullMethodName, &wire.LookupRequest{Queries: slices.Repeat([]*wire.Query{{}}, 16_385)})
	}},
	{"endpoint of a server", "1 to 512 bytes", func(c caller) error { return c.join(strings.Repeat("e", 513), time.Second) }},
	{"endpoint of a server", "1 to 512", func(c caller) error {
		return c.send(c.rows, wire.Index_Follow_FullMethodName, &wire.FollowRequest{Target: c.index, Follower: &wire.Follower{Server: strings.Repeat("e", 513)}})
	}},
	{"session timeout", "100ms to 10m0s", func(c caller) error { return c.join("e", 11*time.Minute) }},
	{"seal", "the limit is 1024", func(c caller) error { return c.write(strings.Repeat("s", 1025)) }},
	{"historian column", "the limit is 262144", func(c caller) error {
		return c.send(c.rows, wire.Index_Edit_FullMethodName, &wire.EditRequest{Target: c.index, Origin: strings.Repeat("o", 256<<10+1)})
	}},
	{"staged rows", "the limit is 65536 batches, each of 50000", func(c caller) error {
		batch := &wire.RowBatch{Rows: slices.Repeat([]*wire.Row{{}}, 50_001)}
		return c.send(c.master, wire.Bulk_StageEntries_FullMethodName, &wire.StageEntriesRequest{Table: "t", Staging: strings.Repeat("s", 16), Batch: batch})
	}},
	{"staged rows", "the limit is 65536 batches, each of 50000", func(c caller) error {
		return c.send(c.master, wire.Repair_StageRows_FullMethodName, &wire.StageEntriesRequest{Table: "t", Staging: strings.Repeat("s", 16), Index: 1 << 16})
	}},
	{"restored version or epoch", "rises with the server's clock", func(c caller) error {
		return c.write("s", &wire.Mutation{Key: []byte("k"), SetVersion: uint64(time.Now().AddDate(10, 0, 7).UnixMicro())})
	}},
	{"restored version or epoch", "rises with the master's clock", func(c caller) error {
		request := &wire.BeginRestoreRequest{
			RequestId: "i", Table: "restored", Restore: strings.Repeat("r", 16), Uid: strings.Repeat("a", 24), Epoch: uint64(time.Now().Add(time.Hour).UnixMicro()),
		}
		for {
			if job, err := wire.NewBulkClient(c.master).BeginRestore(c.ctx, request); err != nil || job.GetDone() {
				return err
			}
		}
	}},
}
