package rpc

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rootmeta/rootmeta/region"
)

const (
	maxTokenBytes = 4 << 10
	maxTokens     = 8
	// minSecretBytes keeps a cluster's secret from being guessed, since callers may try one as fast as they like.
	minSecretBytes = 16
	// rereadEvery is how often a file of tokens is read, while they are in use.
	rereadEvery = time.Second
)

// Tokens are the lines of a token file, as it has them now: the first is sent, and a node accepts
// them all. A file that does not load, such as a half-written one, changes nothing. Nil is none.
type Tokens struct {
	file string // empty if they never change
	log  *slog.Logger

	good    atomic.Pointer[tokenSet]
	due     atomic.Int64 // when to read the file again, as the time since born
	born    time.Time
	trouble atomic.Pointer[string] // the last that was logged
	secrets atomic.Bool            // whether they are a cluster's
}

type tokenSet struct {
	tokens []string
	hashes [][sha256.Size]byte
}

// FixedTokens returns tokens that have no file, or nil for an empty one.
func FixedTokens(token string) *Tokens {
	if token == "" {
		return nil
	}
	t := &Tokens{}
	t.set([]string{token})
	return t
}

// LoadTokens reads a token file. Its errors never quote the file's text.
func LoadTokens(file string, log *slog.Logger) (*Tokens, error) {
	tokens, err := readTokens(file)
	if err != nil {
		return nil, err
	}
	t := &Tokens{file: file, log: cmp.Or(log, slog.New(slog.DiscardHandler)), born: time.Now()}
	t.due.Store(int64(rereadEvery))
	t.set(tokens)
	return t, nil
}

func readTokens(file string) (tokens []string, err error) {
	data, err := readCredential("--token-file", file)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\uFEFF")) {
		switch token := strings.TrimSpace(line); {
		case token == "":
		case len(token) > maxTokenBytes:
			return nil, region.Errorf(region.ErrInvalid, "the token in %s has %d bytes; the limit is %d", region.Escape(file), len(token), maxTokenBytes)
		case strings.ContainsFunc(token, func(c rune) bool { return c < ' ' || c > '~' }):
			return nil, region.Errorf(region.ErrInvalid, "the token in %s is not printable ASCII", region.Escape(file))
		case strings.HasPrefix(token, "#") && strings.Contains(strings.TrimSpace(string(data)), "\n"), strings.HasPrefix(token, "-----BEGIN"):
			return nil, region.Errorf(region.ErrInvalid, "--token-file %s has a comment or a heading; every line of it would be accepted as a secret", region.Escape(file))
		case len(tokens) == maxTokens:
			return nil, region.Errorf(region.ErrInvalid, "--token-file %s has more than %d lines, each of which is a token", region.Escape(file), maxTokens)
		default:
			tokens = append(tokens, token)
		}
	}
	if len(tokens) == 0 {
		return nil, region.Errorf(region.ErrInvalid, "--token-file %s is empty", region.Escape(file))
	}
	return tokens, nil
}

func (t *Tokens) set(tokens []string) {
	set := &tokenSet{tokens: tokens}
	for _, token := range tokens {
		set.hashes = append(set.hashes, sha256.Sum256([]byte(token)))
	}
	t.good.Store(set)
}

func (t *Tokens) current() *tokenSet {
	if t == nil {
		return &tokenSet{}
	}
	if now, due := int64(time.Since(t.born)), t.due.Load(); t.file != "" && now >= due && t.due.CompareAndSwap(due, now+int64(rereadEvery)) {
		t.reread()
	}
	return t.good.Load()
}

func (t *Tokens) reread() {
	tokens, err := readTokens(t.file)
	if err == nil && t.secrets.Load() {
		err = checkSecrets(tokens)
	}
	if err != nil {
		if last := t.trouble.Swap(new(err.Error())); last == nil || *last != err.Error() {
			t.log.Warn("keeping the tokens that are in use", "error", err)
		}
	} else if t.trouble.Store(nil); !slices.Equal(tokens, t.good.Load().tokens) {
		t.set(tokens)
		t.log.Info("reloaded the token file", "tokens", len(tokens))
	}
}

// UseAsSecrets refuses tokens that are too short to guard a cluster. From then on, a file that has one does not load.
func (t *Tokens) UseAsSecrets() error {
	if t == nil {
		return nil
	}
	t.secrets.Store(true)
	return checkSecrets(t.All())
}

func checkSecrets(tokens []string) error {
	if slices.ContainsFunc(tokens, func(token string) bool { return len(token) < minSecretBytes }) {
		return region.Errorf(region.ErrInvalid,
			"a cluster's secret needs at least %d characters: make one for --token-file with `openssl rand -hex 32`", minSecretBytes)
	}
	return nil
}

// All returns the tokens, which the caller must not change.
func (t *Tokens) All() []string { return t.current().tokens }

// Accept reports whether token is one of them. Comparing hashes hides their lengths as well.
func (t *Tokens) Accept(token string) bool {
	hash := sha256.Sum256([]byte(token))
	return slices.ContainsFunc(t.current().hashes, func(own [sha256.Size]byte) bool { return subtle.ConstantTimeCompare(own[:], hash[:]) == 1 })
}

// GetRequestMetadata makes them credentials for gRPC. A call that would carry one to another machine without
// TLS is denied before it is sent.
func (t *Tokens) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if to, known := peer.FromContext(ctx); len(t.All()) > 0 && (!known || exposed(to)) {
		return nil, status.Error(codes.Unauthenticated, "a token is sent beyond loopback only over TLS: give --tls-ca, or --insecure")
	}
	return inTheClear{t}.GetRequestMetadata(ctx)
}

// RequireTransportSecurity is false so that tokens work on loopback without TLS.
func (*Tokens) RequireTransportSecurity() bool { return false }

// Credentials returns the tokens as gRPC's credentials. If insecure is set, they are sent over any connection.
func (t *Tokens) Credentials(insecure bool) credentials.PerRPCCredentials {
	if insecure {
		return inTheClear{t}
	}
	return t
}

type inTheClear struct{ *Tokens }

func (t inTheClear) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if all := t.All(); len(all) > 0 {
		return map[string]string{"authorization": "Bearer " + all[0]}, nil
	}
	return map[string]string{}, nil
}

// exposed goes by the address that was connected to, since a name may resolve to anything.
func exposed(to *peer.Peer) bool {
	_, encrypted := to.AuthInfo.(credentials.TLSInfo)
	address, networked := to.Addr.(*net.TCPAddr)
	return !encrypted && networked && !address.IP.IsLoopback()
}

// Bearer returns the token of an Authorization header.
func Bearer(authorization string) string {
	if scheme, token, _ := strings.Cut(authorization, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// TokenOf returns the token of an incoming call.
func TokenOf(ctx context.Context) string {
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) == 1 {
		return Bearer(values[0])
	}
	return ""
}

// CheckToken refuses a token that gRPC would not send. Each call would fail, and pass for one that had no reply.
func CheckToken(token string) error {
	if strings.ContainsFunc(token, func(c rune) bool { return c < ' ' || c > '~' }) {
		return region.Errorf(region.ErrInvalid, "a token must be printable ASCII, with no line ending")
	}
	return nil
}
