package simulation

import (
	"context"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// weather is how badly the network and the store behave, as chances for each message or call.
type weather struct {
	drop, repeat, delay, storeFault float64
	// Each call of the store takes storeLatency, or with a chance of storeStall, slowCall.
	storeStall   float64
	storeLatency time.Duration
}

const longestDelay, slowCall = 4 * time.Second, 2 * time.Second

type handler func(ctx context.Context, request []byte) (proto.Message, error)

// RegisterService makes a process a grpc.ServiceRegistrar.
func (p *process) RegisterService(service *grpc.ServiceDesc, implementation any) {
	for _, m := range service.Methods {
		p.methods["/"+service.ServiceName+"/"+m.MethodName] = func(ctx context.Context, request []byte) (proto.Message, error) {
			reply, err := m.Handler(implementation, ctx, func(into any) error { return proto.Unmarshal(request, into.(proto.Message)) }, nil)
			if err != nil {
				return nil, status.Convert(rpc.Portable(err)).Err()
			}
			return reply.(proto.Message), nil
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

// These are addresses for [world.cut]. To be cut from storeAtSpeed is to have each call take slowCall.
const theStore, storeWrites, storeAtSpeed, everyone = "store", "store:writes", "store:speed", "*"

// A link is one direction between two addresses.
type link struct{ from, to string }

// cut makes a link lose all that is sent on it for a while.
func (w *world) cut(from, to string, d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cutUntil[link{from, to}] = time.Now().Add(d)
}

func (w *world) isCut(from *process, to string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for l, until := range w.cutUntil {
		matches := l == link{from.address, to} || !strings.HasPrefix(to, theStore) && (l == link{from.address, everyone} || l == link{everyone, to})
		if matches && from.address != to && time.Now().Before(until) {
			return true
		}
	}
	return false
}

// dice returns the randomness for the next event of a stream, which is the same in every run of a seed.
func (w *world) dice(stream ...string) *rand.Rand {
	hash := fnv.New64()
	hash.Write([]byte(strings.Join(stream, " ")))
	id := hash.Sum64()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rolls[id]++
	return rand.New(rand.NewPCG(w.seed^id, w.rolls[id]))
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
			m.reply = reply.(proto.Message)
			err := w.call(ctx, m, name)
			if err == nil {
				err = w.tap(m)
			}
			if !from.run() {
				err = status.Error(codes.Canceled, "the caller has gone")
			}
			if err != nil {
				proto.Reset(m.reply)
			}
			return err
		})}
}

// call carries a request through the weather, and fills in the reply if that comes back.
func (w *world) call(ctx context.Context, m message, name string) error {
	from, to := m.from, m.to
	data, err := proto.Marshal(from.drifted(m.request))
	if err != nil {
		return err
	}
	w.trace.note(from.address, to.address, name, data)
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
		w.carry(func() { _, _ = w.deliver(context.Background(), later, to, name, data) })
	}
	type answer struct {
		reply []byte
		err   error
	}
	answered := make(chan answer, 1)
	// TCP loses a message only together with its connection, and gRPC's keepalive finds that out.
	const keepaliveTakes = 20 * time.Second
	broken := time.NewTimer(keepaliveTakes)
	broken.Stop()
	w.carry(func() {
		if there.lost || w.isCut(from, to.address) {
			broken.Reset(keepaliveTakes)
			return
		}
		reply, err := w.deliver(ctx, there.takes, to, name, data)
		if time.Sleep(back.takes); !back.lost && !w.isCut(to, from.address) {
			answered <- answer{reply, err}
		} else {
			broken.Reset(keepaliveTakes)
		}
	})
	select {
	case <-broken.C:
		return status.Error(codes.Unavailable, "the connection has timed out")
	case a := <-answered:
		if a.err != nil {
			return a.err
		}
		return proto.Unmarshal(a.reply, m.reply)
	case <-to.life.Done():
		return status.Error(codes.Unavailable, "connection reset")
	case <-from.life.Done():
		return status.Error(codes.Canceled, "the caller has gone")
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
}

// drifted gives a process a slow clock. All share one clock here, so it understates its lease instead:
// that lasts longer, by the master's clock, than the master was told.
func (p *process) drifted(request proto.Message) proto.Message {
	join, ok := request.(*wire.JoinRequest)
	if !ok {
		return request
	}
	join = proto.CloneOf(join)
	join.LeaseMillis = uint64(math.Ceil(float64(join.GetLeaseMillis()) / (1 + p.drift)))
	return join
}

// carry runs a delivery in the background. Carriers are reused: growing a new stack for each
// message took a sixth of a simulation's time.
func (w *world) carry(delivery func()) {
	select {
	case w.idleCarriers <- delivery:
	default:
		w.background.Go(func() {
			for {
				delivery()
				select {
				case delivery = <-w.idleCarriers:
				case <-w.ended:
					return
				}
			}
		})
	}
}

// deliver runs a handler. A caller that gave up while its request was on the way is not noticed.
func (w *world) deliver(caller context.Context, after time.Duration, to *process, name string, request []byte) ([]byte, error) {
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
	if err != nil {
		return nil, err
	}
	w.owners.observe(reply)
	return proto.Marshal(reply)
}
