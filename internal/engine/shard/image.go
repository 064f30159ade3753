package shard

// An image is one record "RMim", which lists chunks:
//
//	body   | region | journal id | extra | count | chunk ... |
//	chunk  | name | start key | end key | bytes | CRC-32C | meta |
//
// A chunk file is the State's bytes and nothing else; the image holds its size and checksum.
// Chunks are durable before an image names them, and an image appears whole, so neither is ever torn.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"

	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

const (
	imageMagic = "RMim"
	// maxImageBytes bounds an image's own file, not its chunks.
	maxImageBytes = 1 << 30
)

func (im Image) encode() []byte {
	var e encoder
	e.region(im.Region)
	e.numbers(im.ID)
	e.bytes(im.Extra)
	e.numbers(uint64(len(im.Chunks)))
	for _, c := range im.Chunks {
		e.strings(c.Name, c.Range.Start, c.Range.End)
		e.numbers(uint64(c.Bytes), uint64(c.Checksum))
		e.bytes(c.Meta)
	}
	return wrap(imageMagic, e)
}

func decodeImage(data []byte) (Image, error) {
	body, size, err := unwrap(imageMagic, data)
	if err != nil {
		return Image{}, err
	}
	d := decoder{rest: body}
	im := Image{Region: d.region(), ID: d.number(), Contents: Contents{Extra: d.bytes()}}
	for left := d.number(); left > 0 && !d.failed; left-- {
		im.Chunks = append(im.Chunks, Chunk{
			Name: d.string(), Range: d.keyRange(), Bytes: int64(d.number()), Checksum: uint32(d.number()), Meta: d.bytes(),
		})
	}
	if !d.finished() || size != len(data) {
		return Image{}, errMalformed
	}
	return im, nil
}

func (h shardDir) readImage(ctx context.Context, id uint64) (Image, error) {
	data, err := h.get(ctx, imageName(id))
	if err != nil {
		return Image{}, err
	}
	im, err := decodeImage(data)
	if err == nil && (im.ID != id || h.region.Table != "" && im.Region != h.region) {
		err = errMalformed
	}
	if err != nil {
		return Image{}, h.damaged(imageName(id), err)
	}
	return im, nil
}

func (h shardDir) writeImage(ctx context.Context, im Image) error {
	data := im.encode()
	if len(data) > maxImageBytes {
		return region.Errorf(region.ErrInvalid, "the image of %s is %d bytes long; the limit is %d", h, len(data), maxImageBytes)
	}
	return h.store.Create(ctx, h.path(imageName(im.ID)), data)
}

func (h shardDir) writeChunk(ctx context.Context, epoch uint64, data []byte) (Chunk, error) {
	name := h.path(fmt.Sprintf("chunk.%d.%d", epoch, rand.Uint64()))
	if err := h.store.Create(ctx, name, data); err != nil {
		return Chunk{Name: name}, recast(region.ErrUnavailable, err)
	}
	return Chunk{Name: name, Bytes: int64(len(data)), Checksum: checksum(data)}, nil
}

// ReadChunk returns the bytes of a chunk. If they are missing or wrong, the error is
// [region.ErrDamaged] and names the file.
func ReadChunk(ctx context.Context, s store.Store, c Chunk) ([]byte, error) {
	data, err := s.Get(ctx, c.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = errMissing
	case err != nil:
		return nil, withKind(err)
	case int64(len(data)) < c.Bytes:
		err = errCutShort
	case int64(len(data)) > c.Bytes || checksum(data) != c.Checksum:
		err = errChecksum
	default:
		return data, nil
	}
	return nil, shardDir{store: s, dir: path.Dir(c.Name)}.damaged(path.Base(c.Name), err)
}

func copyChunk(ctx context.Context, from, to store.Store, c Chunk) error {
	data, err := ReadChunk(ctx, from, c)
	if err != nil {
		return err
	}
	return store.UnlessExists(to.Create(ctx, c.Name, data))
}

// A base is what a shard remembers of the image that its state rests on.
type base struct {
	exists bool // else the state rests on nothing, at id 0
	id     uint64
	chunks map[string]Chunk // by name
}

func baseOf(im Image) base {
	b := base{exists: true, id: im.ID, chunks: make(map[string]Chunk, len(im.Chunks))}
	for _, c := range im.Chunks {
		b.chunks[c.Name] = Chunk{Name: c.Name, Bytes: c.Bytes, Checksum: c.Checksum}
	}
	return b
}

func (b base) names(chunk string) bool {
	_, named := b.chunks[chunk]
	return named
}
