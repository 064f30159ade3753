// Package savepoint copies tables out of a running cluster, and back into any cluster.
//
// A savepoint needs nothing outside its directory. It is as of one instant, or else each of its regions is. It
// holds every write that was acknowledged before [Create] was called. [Prepare] refuses whatever
// can be foreseen, and a table that [Plan.Restore] makes appears whole or not at all.
package savepoint

// A savepoint is a directory, or a prefix in S3:
//
//	_metadata                    written last: without it there is no savepoint
//	_state_<hash of the uid>/    for each table that has rows
//	    <chunk>                  rows of one region: a RowBatch of proto/rootmeta/v1/bulk.proto
//
// _metadata is JSON. Keys are spelled as in all output, with \xHH for a byte.
//
//	{"format": 3,                    1 and 2 are read in the same way; a higher one is refused
//	 "sha256": "…",                  of the next member's value, byte for byte
//	 "savepoint": {
//	   "id", "time", "epoch",        no route of its tables had a higher epoch
//	   "databases": ["…"],
//	   "tables": [{"table", "uid", "group", "data_version", "migrated_at", "migrated_hash", "settings",
//	               "regions": [{"start", "automatic", "chunks": [{"name", "rows", "bytes", "sha256"}]}],
//	               "pins": [{"from", "to", "server", "zone", "alone"}]}],
//	   "views":  [{"view", "uid", "base", "base_uid", "from", "to"}],
//	   "users":  [{"user", "row"}],  as the catalog has them, without the grants that gave nothing
//	   "cluster", "every_table", "with_users", "with_pins", "consistent", "omitted": [{"table", "reason"}]}}
//
// A region ends where the next starts. Its chunks are in order of key, and an empty one has none.
// No path is stored: a chunk's name is letters, digits and hyphens, and its directory is computed.

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

const (
	formatVersion = 3
	metadataName  = "_metadata"

	maxMetadataBytes = 1 << 30
	maxChunkBytes    = 16 << 20
	// maxNumber leaves a restored counter room to go on without passing 2^53.
	maxNumber = 1 << 52
)

var (
	chunkPattern = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)
	uidPattern   = regexp.MustCompile(`^(` + objectrow.UIDPrefix + `)?[0-9a-f]{24}$`)
	hashPattern  = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// Metadata says what a savepoint holds, and in which files.
type Metadata struct {
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Epoch     uint64    `json:"epoch"`
	Databases []string  `json:"databases,omitempty"`
	Tables    []Table   `json:"tables,omitempty"`
	Views     []View    `json:"views,omitempty"`
	Users     []User    `json:"users,omitempty"`
	// Consistent says that all rows are as of one instant.
	Consistent bool `json:"consistent,omitempty"`
	// Cluster is the id of the cluster that was saved. It is empty if no master was there to say.
	Cluster string `json:"cluster,omitempty"`
	// EveryTable says that the savepoint has each table that the cluster had throughout.
	EveryTable bool `json:"every_table,omitempty"`
	// WithUsers says that the users were saved, even if there were none.
	WithUsers bool `json:"with_users,omitempty"`
	// WithPins says the same of the pins.
	WithPins bool       `json:"with_pins,omitempty"`
	Omitted  []Omission `json:"omitted,omitempty"`
}

// An Omission is a table, or a region of one, that was to be saved and was not.
type Omission struct {
	Table  string `json:"table"`
	Reason string `json:"reason"`
}

// A Table is a table's entry in the catalog, and its layout.
type Table struct {
	Name         string    `json:"table"`
	UID          string    `json:"uid"`
	Group        string    `json:"group,omitempty"`
	DataVersion  uint64    `json:"data_version"`
	MigratedAt   time.Time `json:"migrated_at,omitzero"`
	MigratedHash string    `json:"migrated_hash,omitempty"`
	// Settings are as the catalog has them.
	Settings map[string]string `json:"settings,omitempty"`
	Regions  []Region          `json:"regions"`
	Pins     []Pin             `json:"pins,omitempty"`
	// Partial says that some of its regions were damaged. The omissions name them.
	Partial bool `json:"partial,omitempty"`
}

// A Pin keeps some of a table's keys on a server, or in a zone.
type Pin struct {
	From   Key    `json:"from"`
	To     Key    `json:"to"`
	Server string `json:"server,omitempty"`
	Zone   string `json:"zone,omitempty"`
	Alone  bool   `json:"alone,omitempty"`
}

// A Region is the keys from its Start to that of the next.
type Region struct {
	Start  Key     `json:"start"`
	Chunks []Chunk `json:"chunks,omitempty"`
	// Automatic says that a master chose the start, and so may merge it away.
	Automatic bool `json:"automatic,omitempty"`
}

// A Chunk is one file of rows.
type Chunk struct {
	Name   string `json:"name"`
	Rows   uint32 `json:"rows"`
	Bytes  uint32 `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// A View is a view's entry in the catalog.
type View struct {
	Name    string `json:"view"`
	UID     string `json:"uid"`
	Base    string `json:"base"`
	BaseUID string `json:"base_uid"`
	From    Key    `json:"from"`
	To      Key    `json:"to"`
}

// A Key is arbitrary bytes, which JSON can hold only escaped.
type Key string

// MarshalText escapes the key.
func (k Key) MarshalText() ([]byte, error) { return []byte(region.Escape(string(k))), nil }

// UnmarshalText undoes [Key.MarshalText].
func (k *Key) UnmarshalText(text []byte) error {
	key, err := region.Unescape(string(text))
	*k = Key(key)
	return cmp.Or(err, region.CheckKey("", key))
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Dir returns the directory of the table's chunks, within the savepoint.
func (t *Table) Dir() string {
	const digits = 32
	return "_state_" + hashOf([]byte(t.UID))[:digits]
}

// Path returns the name of one of the table's chunks, within the savepoint.
func (t *Table) Path(c Chunk) string { return t.Dir() + "/" + c.Name }

// Paths returns the names of all the chunks of some of the table's regions.
func (t *Table) Paths(regions ...Region) (names []string) {
	for _, r := range regions {
		for _, c := range r.Chunks {
			names = append(names, t.Path(c))
		}
	}
	return names
}

// Range returns the keys of the table's ith region.
func (t *Table) Range(i int) region.Range {
	keys := region.Range{Start: string(t.Regions[i].Start)}
	if i+1 < len(t.Regions) {
		keys.End = string(t.Regions[i+1].Start)
	}
	return keys
}

// A Size is how much a region or a table holds.
type Size struct{ Rows, Bytes, Files uint64 }

// Size adds up the region's chunks.
func (r Region) Size() Size { return sizeOf(r) }

// Size adds up the table's regions.
func (t *Table) Size() Size { return sizeOf(t.Regions...) }

func sizeOf(regions ...Region) (size Size) {
	for _, r := range regions {
		for _, c := range r.Chunks {
			size = Size{size.Rows + uint64(c.Rows), size.Bytes + uint64(c.Bytes), size.Files + 1}
		}
	}
	return size
}

type envelope struct {
	Format    uint64          `json:"format"`
	SHA256    string          `json:"sha256"`
	Savepoint json.RawMessage `json:"savepoint"`
}

// key returns the key by which one of the table's rows is routed.
func (t *Table) key(row *wire.Row) string { return objectrow.Owner(t.UID, string(row.GetKey())) }

func (m *Metadata) encode() ([]byte, error) {
	body, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	data := fmt.Appendf(nil, "{\"format\":%d,\"sha256\":%q,\"savepoint\":%s}\n", formatVersion, hashOf(body), body)
	if len(data) > maxMetadataBytes {
		return nil, invalid("%s would be %d bytes; the limit is %d: save fewer tables at a time", metadataName, len(data), maxMetadataBytes)
	}
	return data, nil
}

// decode returns an error that reads well after the file's name.
func decode(data []byte) (*Metadata, error) {
	var e envelope
	err := json.Unmarshal(data, &e)
	switch {
	case e.Format > formatVersion:
		return nil, fmt.Errorf("is of format %d, and this version of rootmeta reads up to %d", e.Format, formatVersion)
	case err != nil:
		return nil, fmt.Errorf("is damaged: %w", err)
	case e.Format == 0 || e.SHA256 != hashOf(e.Savepoint):
		return nil, errors.New("is damaged: its checksum does not match")
	}
	var m Metadata
	if err = json.Unmarshal(e.Savepoint, &m); err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, fmt.Errorf("is damaged: %w", err)
	}
	return &m, nil
}

// check trusts nothing to the checksum, which anyone can compute.
func (m *Metadata) check() error {
	err := cmp.Or(match("id", m.ID, chunkPattern), within("epoch", m.Epoch, maxNumber))
	for _, name := range m.Databases {
		err = cmp.Or(err, region.CheckName("database", name))
	}
	for _, u := range m.Users {
		_, damage := u.decode()
		err = cmp.Or(err, region.CheckName("user", u.Name), damage)
	}
	seen := map[string]bool{}
	entry := func(name, uid string) error {
		if seen["name "+name] || seen["uid "+uid] {
			return fmt.Errorf("the name or the uid of %.64q occurs twice", name)
		}
		seen["name "+name], seen["uid "+uid] = true, true
		return cmp.Or(checkName(name), match("uid", uid, uidPattern))
	}
	for _, t := range m.Tables {
		err = cmp.Or(err, entry(t.Name, t.UID), t.check())
	}
	for _, v := range m.Views {
		err = cmp.Or(err, entry(v.Name, v.UID), checkName(v.Base), match("uid", v.BaseUID, uidPattern))
	}
	return err
}

func (t *Table) check() error {
	settings, err := catalog.DecodeSettings(t.Settings)
	err = cmp.Or(err, catalog.CheckSettings(settings), within("data_version", t.DataVersion, maxNumber))
	if t.Group != "" {
		err = cmp.Or(err, region.CheckName("group", t.Group))
	}
	if t.MigratedHash != "" {
		err = cmp.Or(err, match("hash", t.MigratedHash, hashPattern))
	}
	if len(t.Regions) == 0 || t.Regions[0].Start != "" {
		return fmt.Errorf("no region starts table %.64q", t.Name)
	}
	for i, r := range t.Regions {
		if i > 0 && r.Start <= t.Regions[i-1].Start {
			return fmt.Errorf("region %d of table %.64q is out of order", i+1, t.Name)
		}
		for _, c := range r.Chunks {
			err = cmp.Or(err, match("chunk name", c.Name, chunkPattern), match("checksum", c.SHA256, hashPattern),
				within("the size of a chunk", uint64(c.Bytes), maxChunkBytes), within("the number of a chunk's rows", uint64(c.Rows), uint64(c.Bytes)))
		}
	}
	return err
}

// checkName accepts the names of users' tables and views, as the catalog spells them.
func checkName(name string) error {
	if region.IsSystem(name) {
		return invalid("%s is a system table: a savepoint holds only users' tables and views", name)
	}
	if catalog.Canonical(name) != name {
		return invalid("%s is not spelled as in the catalog", name)
	}
	return region.CheckTable(name)
}

func match(what, text string, pattern *regexp.Regexp) error {
	if !pattern.MatchString(text) {
		return fmt.Errorf("bad %s %.64q", what, text)
	}
	return nil
}

func within(what string, n, most uint64) error {
	if n > most {
		return fmt.Errorf("%s is %d; the limit is %d", what, n, most)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return region.Errorf(region.ErrInvalid, format, args...)
}
