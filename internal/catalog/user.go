package catalog

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/region"
)

// A user is one row, so that dropping the user takes the grants along.
//
//	user/<name>   token_sha256; old_token, as "<sha256> <until, in Unix milliseconds>"; and for each grant "<right> <scope>" = "<binding> <table beneath>"
const (
	userPrefix  = "user/"
	hashColumn  = "token_sha256"
	oldColumn   = "old_token"
	tokenPrefix = "rm."
)

// SavepointKey is the row whose "time" is that of the last good savepoint, in Unix milliseconds.
const SavepointKey = "~savepoint"

// MaxGrants bounds the grants of one user.
const MaxGrants = 1000

// A User is somebody who has a token.
type User struct {
	Name      string
	TokenHash [sha256.Size]byte
	// The token before it works until OldUntil.
	OldHash  [sha256.Size]byte
	OldUntil time.Time
	Grants   []Grant
}

// Accepts reports whether a token is the user's now.
func (u User) Accepts(token string) bool {
	hash := HashToken(token)
	return subtle.ConstantTimeCompare(hash[:], u.TokenHash[:]) == 1 || subtle.ConstantTimeCompare(hash[:], u.OldHash[:]) == 1 && time.Now().Before(u.OldUntil)
}

// UserKey returns the key of a user's row.
func UserKey(name string) string { return userPrefix + name }

// Users returns the keys of all users. They, and the rows after them, are for admins alone.
func Users() region.Range { return region.Prefix(userPrefix) }

// NewToken returns a token for a user. It is random enough that one round of hashing protects it.
func NewToken(user string) string { return tokenPrefix + user + "." + rand.Text() }

// HashToken returns what the catalog keeps of a token.
func HashToken(token string) [sha256.Size]byte { return sha256.Sum256([]byte(token)) }

// TokenUser returns the user that a token claims to be of.
func TokenUser(token string) (name string, ok bool) {
	rest, ok := strings.CutPrefix(token, tokenPrefix)
	name = rest[:max(0, strings.LastIndexByte(rest, '.'))]
	return name, ok && region.CheckName("user", name) == nil
}

// Columns returns the user's row.
func (u User) Columns() map[string]string {
	columns := map[string]string{hashColumn: hex.EncodeToString(u.TokenHash[:])}
	if !u.OldUntil.IsZero() {
		columns[oldColumn] = fmt.Sprintf("%x %d", u.OldHash, u.OldUntil.UnixMilli())
	}
	for _, g := range u.Grants {
		columns[g.String()] = g.Binding + " " + g.Table
	}
	return columns
}

// DecodeUser undoes [UserKey] and [User.Columns]. It sorts the grants by scope.
func DecodeUser(key string, columns map[string]string) (User, error) {
	name, ok := strings.CutPrefix(key, userPrefix)
	hash, err := hex.DecodeString(columns[hashColumn])
	if !ok || err != nil || len(hash) != sha256.Size {
		return User{}, region.Errorf(region.ErrDamaged, "row %s of %s is not a user", region.Escape(key), region.CatalogTable)
	}
	u := User{Name: name, TokenHash: [sha256.Size]byte(hash)}
	var until int64
	if _, err := fmt.Sscanf(columns[oldColumn], "%x %d", &hash, &until); err == nil && len(hash) == sha256.Size {
		u.OldHash, u.OldUntil = [sha256.Size]byte(hash), time.UnixMilli(until)
	}
	for column, value := range columns {
		right, scope, _ := strings.Cut(column, " ")
		if g, err := ParseGrant(right, scope); err == nil { // A right that is not known here gives nothing.
			g.Binding, g.Table, _ = strings.Cut(value, " ")
			u.Grants = append(u.Grants, g)
		}
	}
	slices.SortFunc(u.Grants, func(a, b Grant) int { return cmp.Or(cmp.Compare(a.Scope, b.Scope), cmp.Compare(a.Right, b.Right)) })
	return u, nil
}
