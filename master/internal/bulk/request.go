package bulk

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/master/internal/policy"
	"github.com/rootmeta/rootmeta/region"
)

const (
	// maxRestoredNumber is the most that a savepoint holds. [state.Counters.RestoreEpoch] is stricter.
	maxRestoredNumber = 1 << 52

	uidBytes, hashBytes = catalog.UIDBytes, sha256.Size
)

// CheckID checks the id of a restore or a staging, which becomes a seal and part of a path.
func CheckID(id string) error {
	const minBytes, maxBytes = 16, 64
	foreign := func(c rune) bool { return (c < '0' || c > '9') && (c < 'A' || c > 'Z') && (c < 'a' || c > 'z') }
	if len(id) < minBytes || len(id) > maxBytes || strings.ContainsFunc(id, foreign) {
		return region.Errorf(region.ErrInvalid, "bad id %.64q: it is %d to %d letters and digits", id, minBytes, maxBytes)
	}
	return nil
}

// checkHex is what keeps a uid from naming the shards of a system table, or a path outside the store.
func checkHex(what, text string, bytes int) error {
	if decoded, err := hex.DecodeString(text); err != nil || len(decoded) != bytes || hex.EncodeToString(decoded) != text {
		return region.Errorf(region.ErrInvalid, "bad %s %.64q: it is %d hex digits, in lower case", what, text, 2*bytes)
	}
	return nil
}

func checkTableUID(uid string) error {
	return checkHex("uid", strings.TrimPrefix(uid, objectrow.UIDPrefix), uidBytes)
}

// CheckRestore checks a request for [Restores.Begin].
func CheckRestore(req *wire.BeginRestoreRequest) error {
	err := cmp.Or(CheckID(req.GetRestore()), checkTableUID(req.GetUid()))
	if req.GetMigratedHash() != "" {
		err = cmp.Or(err, checkHex("hash", req.GetMigratedHash(), hashBytes))
	}
	if req.GetGroup() != "" {
		err = cmp.Or(err, region.CheckName("group", req.GetGroup()))
	}
	switch {
	case err != nil:
		return err
	case max(req.GetEpoch(), req.GetDataVersion()) > maxRestoredNumber:
		return region.Errorf(region.ErrInvalid, "the epoch or the data version is too high; the limit is %d", uint64(maxRestoredNumber))
	case len(req.GetSplitKeys()) >= policy.MaxNewRegions:
		return region.Errorf(region.ErrInvalid, "a table starts with at most %d regions", policy.MaxNewRegions)
	case req.GetGroup() == "" && objectrow.Holds(req.GetUid()):
		return region.Errorf(region.ErrInvalid, "a table of objects needs a group")
	}
	if slices.ContainsFunc(req.GetAutomatic(), func(i uint32) bool { return int(i) >= len(req.GetSplitKeys()) }) {
		return region.Errorf(region.ErrInvalid, "an automatic boundary is past the last split key")
	}
	var last []byte
	for i, key := range req.GetSplitKeys() {
		if len(key) > region.MaxKeyBytes || string(key) <= string(last) {
			return cmp.Or(region.CheckKey("", string(key)), region.Errorf(region.ErrInvalid, "split keys must rise, and key %d does not", i+1))
		}
		last = key
	}
	for i, n := range req.GetFilled() {
		if int(n) > len(req.GetSplitKeys()) || (i > 0 && n <= req.GetFilled()[i-1]) {
			return region.Errorf(region.ErrInvalid, "region %d is out of order, or past the last", n)
		}
	}
	return nil
}

// CheckView checks a view that is to be restored, but not its names.
func CheckView(view catalog.Entry) error {
	return cmp.Or(checkHex("uid", view.UID, uidBytes), checkTableUID(view.BaseUID),
		region.CheckKey(view.Base, view.Range.Start), region.CheckKey(view.Base, view.Range.End))
}

// CheckMigration checks a request for [Migrations.Migrate].
func CheckMigration(req *wire.MigrateRequest) error {
	return cmp.Or(CheckID(req.GetStaging()), checkHex("hash", req.GetHash(), hashBytes))
}

// CheckBatch checks a request for [Staging.Put], but not its rows.
func CheckBatch(req *wire.StageEntriesRequest) error {
	if err := CheckID(req.GetStaging()); err != nil {
		return err
	}
	if req.GetIndex() >= maxStagedBatches || len(req.GetBatch().GetRows()) > maxStagedRows || proto.Size(req.GetBatch()) > maxStagedBytes {
		return region.Errorf(region.ErrInvalid, "too many entries; the limit is %d batches, each of %d entries and %d bytes", maxStagedBatches, maxStagedRows, maxStagedBytes)
	}
	return nil
}

// CheckEntries also refuses whatever a region would, since a migration that has begun cannot fail.
func CheckEntries(req *wire.StageEntriesRequest) error {
	if err := CheckBatch(req); err != nil {
		return err
	}
	last := ""
	for _, row := range req.GetBatch().GetRows() {
		key, bytes, name := string(row.GetKey()), len(row.GetKey()), ""
		for _, c := range row.GetColumns() {
			if c.GetName() <= name || len(c.GetName()) > region.MaxColumnNameBytes || len(row.GetColumns()) > region.MaxColumns {
				return region.Errorf(region.ErrInvalid, "entry %.64q may have %d columns, in order, with names of 1 to %d bytes", key, region.MaxColumns, region.MaxColumnNameBytes)
			}
			bytes, name = bytes+len(c.GetName())+len(c.GetValue()), c.GetName()
		}
		switch err := region.CheckKey("", key); {
		case err != nil:
			return err
		case key <= last:
			return region.Errorf(region.ErrInvalid, "the key %.64q is empty or out of order", key)
		case bytes > region.MaxRowBytes:
			return region.Errorf(region.ErrInvalid, "entry %.64q is too large; the limit of a row is %d bytes (1 MiB)", key, region.MaxRowBytes)
		}
		last = key
	}
	return nil
}
