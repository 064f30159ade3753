package locator

import "sync/atomic"

// An owner is what many routes have in common. That includes the high bits of their ids and epochs.
type owner struct {
	uid, group, server, endpoint string
	startCode, idHigh, epochHigh uint64
}

// An assignment is the part of a route that changes. It is one word, so that a move, a failover or a refusal is one store.
//
//	epoch:48  owner:14  standing:2
type assignment uint64

const (
	standingBits, ownerBits = 2, 14
	maxOwners               = 1 << ownerBits
	epochLow                = 1<<(64-ownerBits-standingBits) - 1
	idLow                   = 1<<32 - 1
)

func (a assignment) standing() standing { return standing(a % (1 << standingBits)) }

// owners numbers the owners of any number of runs. It only grows. Once it is nearly full, new runs get another.
type owners struct {
	list    atomic.Pointer[[]*numbered]
	numbers map[owner]*numbered // under the cache's lock
}

// A numbered owner is one of some owners.
type numbered struct {
	owner
	of     *owners
	number uint64
}

func newOwners() *owners {
	o := &owners{numbers: map[owner]*numbered{}}
	o.list.Store(new([]*numbered))
	return o
}

func (o *owners) room() int { return maxOwners - len(o.numbers) }

// intern needs room for one.
func (o *owners) intern(who owner) *numbered {
	n := o.numbers[who]
	if n == nil {
		n = &numbered{who, o, uint64(len(o.numbers))}
		o.numbers[who] = n
		o.list.Store(new(append(*o.list.Load(), n)))
	}
	return n
}

// pack needs room for one.
func (o *owners) pack(e *entry) assignment {
	who := e.owner
	if who.of != o {
		who = o.intern(who.owner)
	}
	return assignment(e.epoch<<ownerBits|who.number)<<standingBits | assignment(e.standing)
}

func (o *owners) unpack(a assignment) (who *numbered, epoch uint64) {
	who = (*o.list.Load())[a>>standingBits%maxOwners]
	return who, who.epochHigh | uint64(a>>(standingBits+ownerBits))
}
