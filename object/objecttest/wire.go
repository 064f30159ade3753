package objecttest

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

// address is never dialled.
const address = "127.0.0.1:1"

// answer takes the network's place, so that a test's calls go through the real client. It has gRPC's
// signature, which is why it has values of any type.
func (f *Fake) answer(ctx context.Context, name string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	var response proto.Message
	switch request := request.(type) {
	case *wire.ClusterRequest:
		response = &wire.ClusterResponse{Root: rpc.WireRoute(routeOf(region.RootTable))}
	case *wire.LookupRequest:
		response, err = f.lookUp(request)
	case *wire.CallRequest:
		response, err = f.call(ctx, request)
	case *wire.WatchRequest:
		response, err = f.poll(ctx, request)
	case *wire.ScanRequest:
		response, err = f.list(request)
	default:
		err = region.Errorf(region.ErrInvalid, "fake objects do not answer %s", name)
	}
	if into, ok := reply.(proto.Message); ok && err == nil {
		proto.Merge(into, response)
	}
	return rpc.Portable(err)
}

// routeOf returns the route of a table's one region.
func routeOf(table string) region.Route {
	r := region.Route{Region: region.Region{Table: table, UID: objectrow.UIDPrefix + table, ID: 1}, Server: address, StartCode: 1, Epoch: 1}
	for _, system := range root.Bootstrap() {
		if system.Table == table {
			r.Region = system
		}
	}
	return r
}

func (f *Fake) lookUp(request *wire.LookupRequest) (*wire.LookupResponse, error) {
	response := &wire.LookupResponse{}
	for _, q := range request.GetQueries() {
		table := meta.TableOf(string(q.GetProbes()[0]))
		if table != region.MetaTable && f.tables[table] == nil {
			return nil, region.Errorf(region.ErrNoTable, "no handler is for table %s", table)
		}
		response.Answers = append(response.Answers, &wire.Answer{Answered: uint32(len(q.GetProbes())), Routes: rpc.Pack([]region.Route{routeOf(table)})})
	}
	return response, nil
}

func (f *Fake) list(request *wire.ScanRequest) (*wire.ScanResponse, error) {
	table := f.tables[request.GetTarget().GetTable()]
	if table == nil || request.GetShow() != wire.ScanRequest_SHOW_OBJECTS {
		return nil, region.Errorf(region.ErrInvalid, "fake objects cannot be scanned")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	response, last := &wire.ScanResponse{}, ""
	table.Writes.Scan(func(row string, _ method.Write) bool {
		if key, part, _ := objectrow.Split(row); part == objectrow.Entry && key != last && rpc.Range(request.GetRange()).Contains(key) {
			response.Rows, last = append(response.Rows, &wire.Row{Key: []byte(key)}), key
		}
		return true
	})
	return response, nil
}
