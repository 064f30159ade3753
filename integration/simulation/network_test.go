package simulation

import (
	"context"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
)

// weather is how badly the network and the store behave, as chances for each message or call.
type weather struct{ drop, repeat, delay, storeFault float64 }

const longestDelay = 4 * time.Second

type method func(ctx context.Context, request []byte) (proto.Message, error)

// RegisterService makes a process a grpc.ServiceRegistrar.
func (p *process) RegisterService(service *grpc.ServiceDesc, implementation any) {
	for _, m := range service.Methods {
		p.methods["/"+service.ServiceName+"/"+m.MethodName] = func(ctx context.Context, request []byte) (proto.Message, error) {
			reply, err := m.Handler(implementation, ctx, func(into any) error { return proto.Unmarshal(request, into.(proto.Message)) }, nil)
			if err != nil {
				return nil, status.Convert(rpc.Portable(err)).Err()
			}
			return proto.Clone(reply.(proto.Message)), nil
		}
	}
}

// A message is a call on its way out or, with a reply, on its way back.
type message struct {
	from, to       *process
	request, reply proto.Message
}

var errCut = status.Error(codes.Unavailable, "the link is cut")

func (w *world) tap(m message) error {
	if hook := w.onMessage.Load(); hook != nil {
		return (*hook)(m)
	}
	return nil
}

// dice returns the randomness for the next event of a stream, which is the same in every run of a seed.
func (w *world) dice(stream ...string) *rand.Rand {
	name := strings.Join(stream, " ")
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rolls[name]++
	hash := fnv.New64()
	hash.Write([]byte(name))
	return rand.New(rand.NewPCG(w.seed^hash.Sum64(), w.rolls[name]))
}

// dialOptions route the calls of a process, or of a client, through the simulated network.
func (w *world) dialOptions(from *process) []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, name string, request, reply any, conn *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption) error {
			to := w.lookup(strings.TrimPrefix(conn.Target(), "passthrough:///"))
			if !from.run() || ctx.Err() != nil {
				return status.Error(codes.Canceled, "the caller has gone")
			}
			if to == nil || to.life.Err() != nil || to.methods[name] == nil {
				return status.Error(codes.Unavailable, "connection refused")
			}
			for _, option := range options {
				if peer, ok := option.(grpc.PeerCallOption); ok {
					peer.PeerAddr.Addr = &net.TCPAddr{}
				}
			}
			m := message{from: from, to: to, request: request.(proto.Message)}
			if err := w.tap(m); err != nil {
				return err
			}
			answer, err := w.call(ctx, from, to, name, m.request)
			if m.reply = answer; err == nil {
				err = w.tap(m)
			}
			if !from.run() {
				return status.Error(codes.Canceled, "the caller has gone")
			}
			if err == nil {
				proto.Merge(reply.(proto.Message), answer)
			}
			return err
		})}
}

func (w *world) call(ctx context.Context, from, to *process, name string, request proto.Message) (proto.Message, error) {
	data, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	dice, sky := w.dice(from.address, to.address, name), *w.weather.Load()
	if from == to {
		sky = weather{}
	}
	type leg struct {
		takes time.Duration
		lost  bool
	}
	travel := func() leg {
		l := leg{time.Duration(50+dice.IntN(400)) * time.Microsecond, dice.Float64() < sky.drop}
		if dice.Float64() < sky.delay {
			l.takes = time.Duration(dice.Int64N(int64(longestDelay)))
		}
		return l
	}
	there, back := travel(), travel()
	if dice.Float64() < sky.repeat {
		later := time.Duration(dice.Int64N(int64(longestDelay)))
		w.background.Go(func() { _, _ = w.deliver(context.Background(), later, to, name, data) })
	}
	type answer struct {
		reply proto.Message
		err   error
	}
	answered := make(chan answer, 1)
	w.background.Go(func() {
		if there.lost {
			return
		}
		reply, err := w.deliver(ctx, there.takes, to, name, data)
		w.owners.observe(reply)
		if time.Sleep(back.takes); !back.lost {
			answered <- answer{reply, err}
		}
	})
	select {
	case a := <-answered:
		return a.reply, a.err
	case <-to.life.Done():
		return nil, status.Error(codes.Unavailable, "connection reset")
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

// deliver runs a handler. A caller that gave up while its request was on the way is not noticed.
func (w *world) deliver(caller context.Context, after time.Duration, to *process, name string, request []byte) (proto.Message, error) {
	time.Sleep(after)
	isStep := strings.HasSuffix(name, "/Finish") || strings.HasSuffix(name, "/Edit")
	if isStep {
		w.step()
		defer w.step()
	}
	if !to.run() {
		return nil, status.Error(codes.Unavailable, "connection reset")
	}
	ctx, cancel := context.WithTimeout(to.life, 30*time.Second)
	defer cancel()
	if caller.Err() == nil {
		defer context.AfterFunc(caller, cancel)()
	}
	reply, err := to.methods[name](ctx, request)
	if !to.run() {
		return nil, status.Error(codes.Unavailable, "connection reset")
	}
	return reply, err
}
