// Command dragonboat is the benchmarks' counter as one Raft replica behind a gRPC call.
//
//	dragonboat DIR RAFT_ADDRESS
//
// It prints "ready HOST:PORT". Counter/Add takes a key as a StringValue, and returns its total as a UInt64Value.
package main

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"

	"github.com/lni/dragonboat/v4"
	"github.com/lni/dragonboat/v4/config"
	"github.com/lni/dragonboat/v4/statemachine"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const shard, replica = 1, 1

// counters has the signatures of Dragonboat and gRPC, which are why it has values of any type.
type counters map[string]uint64

func (c counters) Update(e statemachine.Entry) (statemachine.Result, error) {
	c[string(e.Cmd)]++
	return statemachine.Result{Value: c[string(e.Cmd)]}, nil
}

func (c counters) SaveSnapshot(w io.Writer, _ statemachine.ISnapshotFileCollection, _ <-chan struct{}) error {
	return gob.NewEncoder(w).Encode(c)
}

func (c counters) RecoverFromSnapshot(r io.Reader, _ []statemachine.SnapshotFile, _ <-chan struct{}) error {
	return gob.NewDecoder(r).Decode(&c)
}

func (counters) Lookup(any) (any, error) { return nil, statemachine.ErrNotImplemented }
func (counters) Close() error            { return nil }

func main() {
	host, err := dragonboat.NewNodeHost(config.NodeHostConfig{NodeHostDir: os.Args[1], RaftAddress: os.Args[2], RTTMillisecond: 20})
	check(err)
	check(host.StartReplica(map[uint64]string{replica: os.Args[2]}, false, func(_, _ uint64) statemachine.IStateMachine { return counters{} },
		config.Config{ShardID: shard, ReplicaID: replica, ElectionRTT: 10, HeartbeatRTT: 1, SnapshotEntries: 50_000, CompactionOverhead: 5000}))
	for elected := false; !elected; time.Sleep(10 * time.Millisecond) {
		_, _, elected, _ = host.GetLeaderID(shard) // It fails only until the replica has started.
	}
	session := host.GetNoOPSession(shard)
	add := func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		var key wrapperspb.StringValue
		if err := decode(&key); err != nil {
			return nil, err
		}
		result, err := host.SyncPropose(ctx, session, []byte(key.GetValue()))
		return wrapperspb.UInt64(result.Value), err
	}
	server := grpc.NewServer(grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(4<<20), grpc.NumStreamWorkers(64))
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "Counter", Methods: []grpc.MethodDesc{{MethodName: "Add", Handler: add}}}, nil)
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	check(err)
	fmt.Println("ready", listener.Addr())
	check(server.Serve(listener))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
