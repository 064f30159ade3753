package method

// This file has the sender's part in a delivery, and what becomes of a message or a task once it has been tried.

import (
	"bytes"
	"cmp"
	"encoding/json"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// One delivery has so many messages, or passes so many bytes by one.
	maxDelivered, maxDeliveredBytes = 256, 512 << 10
	firstPause                      = 100 * time.Millisecond
	// LongestPause bounds the pause after a failure, which doubles with each.
	LongestPause = 30 * time.Second
)

// Outgoing returns the oldest messages that an object has for the receiver at an address, and whether there are more.
func Outgoing(rows Rows, key, address string) (oldest []Posted, more bool, err error) {
	size := 0
	err = scanPosted(rows, objectrow.Within(key, objectrow.Outbox, region.Prefix(address)), func(p Posted) bool {
		if more = len(oldest) == maxDelivered || size > maxDeliveredBytes; !more {
			oldest, size = append(oldest, p), size+len(p.GetArgument())
		}
		return !more
	})
	return oldest, more, err
}

// Delivery returns the request that carries some messages.
func Delivery(from *wire.Sender, messages []Posted) *wire.DeliverRequest {
	request := &wire.DeliverRequest{Sender: from}
	for _, p := range messages {
		request.Messages, request.Numbers = append(request.Messages, p.Message), append(request.Numbers, p.Number)
	}
	return request
}

// Acknowledge removes the messages of a delivery that were taken, and postpones the next if that has failed.
func (t *Txn) Acknowledge(messages []Posted, response *wire.DeliverResponse) error {
	for i, p := range messages[:min(len(messages), int(response.GetTaken())+1)] {
		_, found, err := t.rows.Get(p.Row) // An operator may have discarded it.
		switch {
		case !found:
		case i < int(response.GetTaken()):
			err = t.remove(p)
		case response.GetError() != "":
			err = t.postpone(p, response.GetError())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reason says why a run has failed. It is never empty, which a sender would take for no failure, and so make no pause.
func reason(response *wire.CallResponse) string {
	return cmp.Or(response.GetError().GetMessage(), response.GetError().GetKind())
}

// postpone notes a failure that may pass. The pause is stored, so it outlasts the region's owner.
func (t *Txn) postpone(p Posted, why string) error {
	pause := min(firstPause<<min(p.GetAttempts(), 16), LongestPause)
	p.Attempts, p.Error = p.GetAttempts()+1, clip(why, maxErrorBytes)
	return t.reschedule(p, t.now.Add(pause).UnixMicro())
}

func (t *Txn) reschedule(p Posted, due int64) error {
	if p.Part != objectrow.Timer {
		t.put(p.Row, encode(due, p.Message))
		return nil
	}
	if err := t.remove(p); err != nil { // A timer's time is in its key.
		return err
	}
	p.FirstNumber = cmp.Or(p.GetFirstNumber(), p.Number)
	_, err := t.post(p.Message, due)
	return err
}

// Finish takes the outcome of a run of a task, unless the task has been finished or called off meanwhile.
func (t *Txn) Finish(row string, response *wire.CallResponse) error {
	p, found, err := Find(&t.rows, row)
	switch {
	case !found:
		return err
	case !Decides(response):
		return t.postpone(p, reason(response))
	}
	if err := t.remove(p); err != nil {
		return err
	}
	return t.conclude(p.Message, nil, response)
}

// An Answer is the argument of the method that a message names with Then.
type Answer struct {
	// Key is the receiver's.
	Key      []byte          `json:"key"`
	Argument json.RawMessage `json:"argument"`
	Reply    json.RawMessage `json:"reply,omitempty"`
	Error    *AnswerError    `json:"error,omitempty"`
}

// An AnswerError is a method's own error.
type AnswerError struct {
	Kind    string `json:"kind"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

// conclude sends the result of a message back if that was asked for, and otherwise keeps the message if it has failed.
// The sender is nil if it is this object.
func (t *Txn) conclude(m *wire.Message, from *wire.Sender, response *wire.CallResponse) error {
	failure := response.GetError()
	if m.GetThenMethod() == "" {
		if failure != nil {
			t.fail(m, from, reason(response))
		}
		return nil
	}
	answer := Answer{Key: m.GetKey(), Argument: m.GetArgument(), Reply: response.GetReply()}
	if err := within("its reply", len(answer.Reply), MaxMessageBytes); err != nil { // Only a query's can be.
		answer.Reply, failure = nil, rpc.WireError(err)
	}
	if failure != nil {
		answer.Error = &AnswerError{Kind: failure.GetKind(), Code: response.GetCode(), Message: failure.GetMessage()}
	}
	argument, err := answer.Encode()
	if err != nil {
		return region.Errorf(region.ErrInvalid, "the result of a message cannot be encoded: %v", err)
	}
	result := &wire.Message{
		Table: m.GetThenTable(), Key: []byte(cmp.Or(string(from.GetKey()), t.key)), Method: m.GetThenMethod(), Argument: argument,
		Since: t.now.UnixMicro(), Hops: m.GetHops() + 1, Trace: m.GetTrace(),
	}
	var due int64
	if m.GetTaskId() != "" && m.Name != nil { // A call that cancels the task must win until Then has run.
		result.Name, result.Result, due = m.GetName(), true, t.now.UnixMicro()
	}
	_, err = t.post(result, due)
	return err
}

// Encode returns the answer as JSON. It escapes no HTML, which could make the answer too large for a row.
func (a Answer) Encode() ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(a)
	return bytes.TrimSpace(text.Bytes()), err
}

// fail keeps a message for an operator.
func (t *Txn) fail(m *wire.Message, from *wire.Sender, why string) {
	m = proto.CloneOf(m)
	m.Name, m.Attempts, m.Error = nil, m.GetAttempts()+1, why
	if m.GetFromTable() == "" {
		m.FromTable, m.FromKey = from.GetTable(), from.GetKey()
	}
	t.version++
	t.put(objectrow.Key(t.key, objectrow.Failed, objectrow.Numbered("", t.version)), encode(t.now.UnixMicro(), m))
}
