package rpc

import (
	"encoding/binary"
	"math/rand/v2"
	"time"
)

// NewRequestID returns the id of a write: the time, by which a region forgets the oldest first, and
// eight bytes that make it unique. It is no secret.
func NewRequestID() []byte {
	id := binary.BigEndian.AppendUint64(make([]byte, 0, 16), uint64(time.Now().UnixMicro()))
	return binary.BigEndian.AppendUint64(id, rand.Uint64())
}
