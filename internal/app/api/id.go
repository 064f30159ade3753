package api

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/rootmeta/rootmeta/internal/wire"
)

const (
	idHeader  = "Rootmeta-Request-Id"
	keyHeader = "Idempotency-Key"
)

// id returns the request id that the caller's header stands for, or nil. Like an id, a UUID of version 7 is a time
// and then random bits. A region knows a repeat by its id and its key alone, so those bits are mixed with what the
// request means, as JSON: a different request under the same UUID is then no repeat.
func (r *request) id(meaning func() any) ([]byte, error) {
	text, err := r.single(idHeader)
	if text == "" {
		return nil, err
	}
	uuid, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(uuid) != 16 || uuid[6]>>4 != 7 {
		return nil, invalid("%s %.48q is not a UUID of version 7", idHeader, text)
	}
	digest := sha256.New()
	if err := json.NewEncoder(digest).Encode([]any{uuid, meaning()}); err != nil {
		return nil, err
	}
	head := binary.BigEndian.Uint64(uuid)
	return digest.Sum(binary.BigEndian.AppendUint64(nil, head>>16*1000+head&0xfff%1000))[:len(uuid)], nil
}

// meaningOfWrite is the same whatever the order of the columns, and however they were spelt.
func meaningOfWrite(write *wire.WriteRowRequest) any {
	columns := map[string]string{}
	for _, column := range write.GetColumns() {
		columns[column.GetName()] = hex.EncodeToString(column.GetValue())
	}
	return []any{"write", write.GetDelete(), write.IfVersion, columns}
}

// meaningOfCall is the same whatever the argument's spaces, escapes and order of names: a retry may encode it anew.
func meaningOfCall(call *wire.CallRequest) any {
	var argument any
	decoder := json.NewDecoder(bytes.NewReader(call.GetArgument()))
	decoder.UseNumber()
	_ = decoder.Decode(&argument) // It is valid, or else empty.
	return []any{"call", call.GetMethod(), call.GetIdempotencyKey(), argument}
}
