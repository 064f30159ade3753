package method

// A caller's own idempotency key has no time in it, so its receipt is kept with the object, by age.

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// Remembered is for how long, at least, an idempotency key is.
	Remembered = 24 * time.Hour
	// Receipts expire on the hour, so that an object is woken once for many.
	expiryStep       = time.Hour
	maxExpiredAtOnce = 1024
	fingerprintBytes = 8
)

func fingerprint(request *wire.CallRequest) string {
	call := bytes.NewBufferString(request.GetMethod() + " ")
	_ = json.Compact(call, request.GetArgument()) // If it is not JSON, no method takes it.
	sum := sha256.Sum256(call.Bytes())
	return string(sum[:fingerprintBytes])
}

// Recall returns the response to an earlier call with the request's idempotency key, or nil.
func (t *Txn) Recall(request *wire.CallRequest) (*wire.CallResponse, error) {
	key := string(request.GetIdempotencyKey())
	value, found, err := t.rows.Get(objectrow.Key(t.key, objectrow.Receipt, key))
	if !found || err != nil {
		return nil, err
	}
	_, value = objectrow.CutTime(value)
	stored, same := strings.CutPrefix(value, fingerprint(request))
	if !same {
		refusal := region.Errorf(region.ErrInvalid, `the idempotency key "%.64s" was already used for another method or argument`, region.Escape(key))
		return &wire.CallResponse{Error: rpc.WireError(refusal)}, nil
	}
	return DecodeResponse(stored)
}

// DecodeResponse reads what a receipt holds.
func DecodeResponse(stored string) (*wire.CallResponse, error) {
	response := &wire.CallResponse{}
	if err := proto.Unmarshal([]byte(stored), response); err != nil {
		return nil, region.Errorf(region.ErrDamaged, "a call's receipt cannot be read: %v", err)
	}
	return response, nil
}

// Remember adds to the writes a receipt, with an encoded response, for the request's idempotency key.
func (t *Txn) Remember(request *wire.CallRequest, response string) {
	key, expires := string(request.GetIdempotencyKey()), t.now.Add(Remembered+expiryStep).Truncate(expiryStep).UnixMicro()
	t.rows.Writes.Set(objectrow.Key(t.key, objectrow.Receipt, key), Write{Value: objectrow.Timed(expires, fingerprint(request)+response)})
	t.rows.Writes.Set(objectrow.Key(t.key, objectrow.Expiry, objectrow.Timed(expires, key)), Write{})
}

// Expire deletes some of the receipts that are due. It returns when the next is, or 0 if none is left.
func (t *Txn) Expire() (nextMicros int64, err error) {
	var due []string
	err = t.rows.Scan(objectrow.Within(t.key, objectrow.Expiry, region.Range{}), false, func(row, _ string) bool {
		_, _, rest := objectrow.Split(row)
		at, key := objectrow.CutTime(rest)
		if at > t.now.UnixMicro() || len(due) == 2*maxExpiredAtOnce {
			nextMicros = at
			return false
		}
		due = append(due, row, objectrow.Key(t.key, objectrow.Receipt, key))
		return true
	})
	for _, row := range due {
		t.rows.Writes.Set(row, Write{Deleted: true})
	}
	return nextMicros, err
}

// TakeAlarm removes the alarm, if it is due, so that the handler which runs next may set another.
func (t *Txn) TakeAlarm() (due bool, err error) {
	row := objectrow.Key(t.key, objectrow.Alarm, "")
	value, set, err := t.rows.Get(row)
	if at, _ := objectrow.CutTime(value); !set || at > t.now.UnixMicro() {
		return false, err
	}
	t.rows.Writes.Set(row, Write{Deleted: true})
	return true, nil
}
