// Package probe finds out whether a node can be called, and asks others before it believes that it cannot.
package probe

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// Witnesses are asked once the node has been silent for hedgeAfter, and each gives it patience.
	hedgeAfter = 200 * time.Millisecond
	patience   = 600 * time.Millisecond
	// A wait that ends more than stall after its deadline was the waiter's own silence, and shows nothing.
	stall        = 250 * time.Millisecond
	maxWitnesses = 3
)

// An Outcome is what is known of an address.
type Outcome int

// The outcomes.
const (
	// Unknown says that it does not answer, and that no witness has said anything. The fault may be the caller's.
	Unknown Outcome = iota
	// Answers says that some node is there.
	Answers
	// Refuses says that nothing listens there, and no witness has said otherwise.
	Refuses
	// Unreachable says that witnesses cannot call it either.
	Unreachable
	// CutOff says that a witness can.
	CutOff
)

// A Finding is an outcome and, if a node has answered for itself, its line of the status.
type Finding struct {
	Outcome Outcome
	Node    *wire.ServerInfo
}

// Examine calls an address and, unless that answers at once, has a few of the witnesses call it. It takes about a second at most.
func Examine(ctx context.Context, pool *rpc.Pool, address string, witnesses []string) Finding {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithTimeout(ctx, hedgeAfter+patience+stall)
	defer cancel()
	direct := make(chan Finding, 1)
	calls.Go(func() { direct <- call(ctx, pool, address, hedgeAfter+patience) })
	var own Finding
	select {
	case own = <-direct:
		if direct = nil; own.Outcome == Answers {
			return own
		}
	case <-time.After(hedgeAfter):
	}
	if own.Outcome == Refuses { // That is strong enough not to wait for a witness who is frozen.
		defer time.AfterFunc(hedgeAfter, cancel).Stop()
	}

	witnesses = slices.DeleteFunc(slices.Clone(witnesses), func(w string) bool { return w == address })
	rand.Shuffle(len(witnesses), func(i, j int) { witnesses[i], witnesses[j] = witnesses[j], witnesses[i] })
	witnesses = witnesses[:min(len(witnesses), maxWitnesses)]
	reports := make(chan *wire.ProbeResponse, len(witnesses))
	for _, witness := range witnesses {
		calls.Go(func() {
			report, _ := wire.NewGatewayClient(pool.Conn(witness)).Probe(ctx, &wire.ProbeRequest{Server: address}) // Nil is no report.
			reports <- report
		})
	}
	var reached, missed bool
	for left := len(witnesses); left > 0 || direct != nil; {
		select {
		case own = <-direct:
			direct = nil
		case report := <-reports:
			left--
			reached, missed = reached || report.GetAnswers(), missed || report != nil && !report.GetAnswers()
		}
		if own.Outcome == Answers || own.Outcome == Refuses && missed {
			break
		}
	}
	switch {
	case own.Outcome == Answers, own.Outcome == Unknown:
	case reached:
		own.Outcome = CutOff
	case own.Outcome == Unreachable && !missed:
		own.Outcome = Unknown
	}
	return own
}

// Witness answers a Probe.
func Witness(ctx context.Context, pool *rpc.Pool, address string) (*wire.ProbeResponse, error) {
	found := call(ctx, pool, address, patience)
	if found.Outcome == Unknown {
		return nil, region.Errorf(region.ErrUnavailable, "this node was held up itself")
	}
	return &wire.ProbeResponse{Answers: found.Outcome == Answers}, nil
}

// call returns what one node finds by itself. Even a refusal of the call is an answer.
func call(ctx context.Context, pool *rpc.Pool, address string, limit time.Duration) Finding {
	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reply, err := wire.NewGatewayClient(pool.Conn(address)).Status(limited, &wire.StatusRequest{Self: true})
	switch {
	case len(reply.GetServers()) > 0:
		return Finding{Answers, reply.GetServers()[0]}
	case errors.Is(err, region.ErrDenied): // It is of another cluster.
		return Finding{Answers, &wire.ServerInfo{}}
	case !errors.Is(err, rpc.ErrNoReply):
		return Finding{Outcome: Answers}
	case errors.Is(err, rpc.ErrRefused) && pool.Refuses(limited, address):
		return Finding{Outcome: Refuses}
	case ctx.Err() != nil || time.Since(began) > limit+stall:
		return Finding{}
	}
	return Finding{Outcome: Unreachable}
}
