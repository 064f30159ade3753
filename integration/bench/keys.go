package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

const (
	// longestKey lets a million split keys fit in one request.
	longestKey = 28
	zipfSkew   = 1.1
)

// A shape is a kind of key. Its function returns n distinct keys.
type shape struct {
	name string
	keys func(ctx context.Context, n int) ([]string, error)
}

var (
	prefixKeys = shape{"long prefix", drawn(func(r *rand.Rand) string { return fmt.Sprintf("tenant/00042/orders/%08x", r.Uint32()) })}
	binaryKeys = shape{"binary", drawn(func(r *rand.Rand) string {
		return string(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, r.Uint64()), r.Uint64()))
	})}
	wordKeys = shape{"words", phrases}
	shapes   = []shape{prefixKeys, binaryKeys, wordKeys}
)

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func drawn(draw func(*rand.Rand) string) func(context.Context, int) ([]string, error) {
	return func(_ context.Context, n int) ([]string, error) {
		random, keys := seeded(), make(map[string]struct{}, n)
		for len(keys) < n {
			keys[draw(random)] = struct{}{}
		}
		return slices.Collect(maps.Keys(keys)), nil
	}
}

// phrases returns runs of three words from the source of the Go distribution, such as
// "func/NewReader/r". They are of all lengths, and crowd around a few beginnings.
func phrases(ctx context.Context, n int) ([]string, error) {
	root, err := goCommand(ctx, "env", "GOROOT")
	if err != nil {
		return nil, err
	}
	keys := make(map[string]struct{}, n)
	err = filepath.WalkDir(root+"/src/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(path, ".go") {
			return err
		}
		text, err := os.ReadFile(path)
		words := bytes.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		for ; len(words) >= 3; words = words[1:] {
			key := bytes.Join(words[:3], []byte("/"))
			if keys[string(key[:min(len(key), longestKey)])] = struct{}{}; len(keys) == n {
				return fs.SkipAll
			}
		}
		return err
	})
	if err == nil && len(keys) < n {
		err = fmt.Errorf("%s has only %d distinct phrases, and %d are needed", root, len(keys), n)
	}
	return slices.Collect(maps.Keys(keys)), err
}

// A layout cuts a table into regions. Region i starts at starts[i], and holds the key inside[i].
type layout struct{ starts, inside []string }

func (s shape) layout(ctx context.Context, regions int) (layout, error) {
	keys, err := s.keys(ctx, 2*regions)
	if err != nil {
		return layout{}, err
	}
	slices.Sort(keys)
	gather(keys) // or every collection, on either side, would chase two million pointers
	var l layout
	for pair := range slices.Chunk(keys, 2) {
		l.starts, l.inside = append(l.starts, pair[0]), append(l.inside, pair[1])
	}
	l.starts[0] = ""
	return l, nil
}

func (l layout) end(i int) string {
	if i+1 >= len(l.starts) {
		return ""
	}
	return l.starts[i+1]
}

// An access says which regions are asked for.
type access struct {
	name string
	draw func(r *rand.Rand, regions int) func() int
}

var (
	uniform = access{"uniform", func(r *rand.Rand, regions int) func() int {
		return func() int { return r.IntN(regions) }
	}}
	zipf = access{"Zipf", func(r *rand.Rand, regions int) func() int {
		ranks, byRank := rand.NewZipf(r, zipfSkew, 1, uint64(regions-1)), r.Perm(regions)
		return func() int { return byRank[ranks.Uint64()] }
	}}
	accesses = []access{uniform, zipf}
)

// probes returns keys to look up. They lie side by side in memory, as a request's key would be at
// hand, so that fetching them costs no cache misses of its own.
func (t *trial) probes(l layout, a access) []string {
	keys, next := make([]string, sized(t, 1<<20, 1<<12)), a.draw(seeded(), len(l.inside))
	for i := range keys {
		keys[i] = l.inside[next()]
	}
	gather(keys)
	return keys
}

// gather moves the keys into one allocation.
func gather(keys []string) {
	all := strings.Join(keys, "")
	for i, key := range keys {
		keys[i], all = all[:len(key)], all[len(key):]
	}
}

// rowKey returns the key of row i: 16 hex digits, which scatter over the table and never repeat.
func rowKey(i int) string { return fmt.Sprintf("%016x", uint64(i+1)*0x9E3779B97F4A7C15) }

// rowValue returns text that no store can make much smaller.
func rowValue(size int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	value := make([]byte, size)
	for i := range value {
		value[i] = alphabet[rand.IntN(len(alphabet))]
	}
	return string(value)
}
