package method

// A caller's own idempotency key has no time in it, so its receipt is kept with the object, by age.

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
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

func fingerprint(method string, argument []byte) string {
	sum := sha256.Sum256(slices.Concat([]byte(method+" "), argument))
	return string(sum[:fingerprintBytes])
}

// canonical returns one spelling for all those of an argument. Integers keep every digit.
func canonical(argument []byte) []byte {
	if len(argument) == 0 {
		return []byte("{}")
	}
	value := jsontext.Value(slices.Clone(argument))
	_ = value.Canonicalize(jsontext.CanonicalizeRawInts(false)) // What is not JSON stays as it is.
	return value
}

// cutFingerprint returns the response that follows the request's own fingerprint, under any name of its method.
func cutFingerprint(receipt string, request *wire.CallRequest, h *Handler) (response string, same bool) {
	names := []string{request.GetMethod()}
	if h != nil {
		names = h.names()
	}
	var compact bytes.Buffer // Format 2 stored fingerprints of this spelling.
	_ = json.Compact(&compact, request.GetArgument())
	for _, argument := range [][]byte{canonical(request.GetArgument()), compact.Bytes()} {
		for _, name := range names {
			if response, same := strings.CutPrefix(receipt, fingerprint(name, argument)); same {
				return response, true
			}
		}
	}
	return "", false
}

// Decides reports whether a response uses up an idempotency key, or ends a task: whether it is a reply, or the method's
// own verdict. Any other failure may pass, as when another service comes back or a bug is mended.
func Decides(response *wire.CallResponse) bool {
	verdict := response.GetCode() != "" || failedWith(response, region.ErrInvalid, region.ErrConflict, region.ErrExists, region.ErrNoRow)
	return response.GetError() == nil || verdict && Concludes(response)
}

// Concludes reports whether a response is the end of a message: whether it is a reply, or the method's own error.
func Concludes(response *wire.CallResponse) bool {
	return response.GetError() == nil || response.GetOwn() && !failedWith(response, region.ErrUnavailable, region.ErrStaleRoute, region.ErrUnknownOutcome)
}

func failedWith(response *wire.CallResponse, kinds ...error) bool {
	err := rpc.Error(response.GetError())
	return err != nil && slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// Recall returns the response to an earlier call with the request's idempotency key, or nil. The handler may be nil.
func (t *Txn) Recall(request *wire.CallRequest, h *Handler) (*wire.CallResponse, error) {
	key := string(request.GetIdempotencyKey())
	if key == "" {
		return nil, nil
	}
	value, found, err := t.rows.Get(objectrow.Key(t.key, objectrow.Receipt, key))
	if !found || err != nil {
		return nil, err
	}
	_, value = objectrow.CutTime(value)
	stored, same := cutFingerprint(value, request, h)
	if !same {
		refusal := region.Errorf(region.ErrInvalid, `the idempotency key "%.64s" was already used for another method or argument`, region.Escape(key))
		return &wire.CallResponse{Error: rpc.WireError(refusal)}, nil
	}
	return t.Decode(stored)
}

// Encode returns the call's response as a receipt holds it.
func (t *Txn) Encode(response *wire.CallResponse) string {
	return encodeResponse(response, t.version)
}

// Decode returns what a repeat is told, given what its receipt holds.
func (t *Txn) Decode(stored string) (*wire.CallResponse, error) {
	cleared, _, err := t.rows.Get(objectrow.Key(t.key, objectrow.Cleared, ""))
	if err != nil {
		return nil, err
	}
	response, err := decodeResponse(stored)
	if err != nil {
		return nil, err
	}
	if predates(response, cleared) {
		response = erased(response)
	}
	response.Version = 0
	return response, nil
}

func encodeResponse(r *wire.CallResponse, version uint64) string {
	stored, _ := proto.Marshal(&wire.CallResponse{ // Its text is valid.
		Reply: r.GetReply(), Error: r.GetError(), Own: r.GetOwn(), Code: r.GetCode(), Version: version,
	})
	return string(stored)
}

func decodeResponse(stored string) (*wire.CallResponse, error) {
	response := &wire.CallResponse{}
	if err := proto.Unmarshal([]byte(stored), response); err != nil {
		return nil, region.Errorf(region.ErrDamaged, "a call's receipt cannot be read: %v", err)
	}
	return response, nil
}

// Remember adds to the writes a receipt for the request's idempotency key, whose day begins at from.
func (t *Txn) Remember(request *wire.CallRequest, response *wire.CallResponse, from time.Time) {
	key, expires := string(request.GetIdempotencyKey()), from.Add(Remembered+expiryStep).Truncate(expiryStep).UnixMicro()
	receipt := fingerprint(request.GetMethod(), canonical(request.GetArgument())) + t.Encode(response)
	t.rows.Writes.Set(objectrow.Key(t.key, objectrow.Receipt, key), Write{Value: objectrow.Timed(expires, receipt)})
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
