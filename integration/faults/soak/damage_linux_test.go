package soak

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/internal/store"
	"github.com/rootmeta/rootmeta/region"
)

// fragile is a table that is written once, and whose files have bits flipped. It may be refused as damaged, and is never wrong.
const (
	fragile     = "fragile"
	fragileRows = 100
)

func (w *workload) createFragile() error {
	mutations := make([]client.Mutation, fragileRows)
	for n := range mutations {
		mutations[n].Key, mutations[n].Columns = ledgerRow(int64(n))
	}
	err := w.client.Admin().CreateTable(w.ctx, fragile, client.TableSpec{})
	if err == nil {
		_, err = w.client.Table(fragile).Write(w.ctx, mutations)
	}
	if err == nil {
		_, err = w.client.Admin().Checkpoint(w.ctx, fragile)
	}
	return err
}

func (w *workload) readFragile() (damaged bool, _ error) {
	found, err := w.read(fragile)
	if errors.Is(err, region.ErrDamaged) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	return false, found.holdLedger("a table with flipped bits", fragileRows)
}

// verifyFragile demands that putting the bits back has been enough.
func (w *workload) verifyFragile() error {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(pollEvery) {
		if damaged, err := w.readFragile(); !damaged {
			return err
		}
	}
	return violated("%s is still damaged, though its files are whole", fragile)
}

// flipBit damages an image or a chunk, and has it read by moves and by a deep check.
func flipBit(c *cluster, _ *member, random *rand.Rand) fault {
	ctx, cancel := context.WithCancel(c.t.Context())
	var name string
	var whole []byte
	harness.Eventually(c.t, "a file to damage", func() bool {
		names, err := c.files.List(ctx, c.fragileDir)
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "chunk") && !strings.HasPrefix(name, "image") })
		if err == nil && len(names) > 0 {
			name = path.Join(c.fragileDir, oneOf(random, names...))
			whole, err = c.files.Get(ctx, name)
		}
		return err == nil && len(whole) > 0
	})
	flipped, images := slices.Clone(whole), c.fragileImages()
	flipped[random.IntN(len(flipped))] ^= 1 << random.IntN(8)
	c.replaceFile(name, whole, flipped)

	var noticed atomic.Bool
	var reading sync.WaitGroup
	fellBack, scrubbed := logs(c.t, "recovered without the newest image", c.servers...), logs(c.t, "is damaged in the store; writing", c.servers...)
	passedOver := func() bool { return fellBack() || scrubbed() }
	reading.Go(func() {
		for _, m := range c.servers[:rowServers] {
			if _, err := c.client.Admin().Move(ctx, fragile, "", m.listen); errors.Is(err, region.ErrDamaged) {
				noticed.Store(true)
			}
		}
		faults, _ := c.client.Admin().DeepCheck(ctx) // If it fails, it has noticed nothing.
		noticed.CompareAndSwap(false, slices.ContainsFunc(faults, func(f client.Fault) bool { return f.Table == fragile }))
	})
	return fault{detail: name, bit: func() bool { return noticed.Load() || passedOver() }, heal: func() {
		cancel()
		reading.Wait()
		// An owner that has passed over the file is about to replace it, and must not be raced.
		for deadline := time.Now().Add(sessionTimeout); passedOver() && c.fileIs(name, flipped) && time.Now().Before(deadline); {
			time.Sleep(pollEvery)
		}
		c.replaceFile(name, flipped, whole)
		// If it was raced all the same, its trim may have missed this image, and has deleted the chunks. A
		// trim follows the writing of a newer image, so one that comes after this listing will not miss it.
		if slices.Contains(images, path.Base(name)) && slices.ContainsFunc(c.fragileImages(), func(image string) bool { return !slices.Contains(images, image) }) {
			harness.Eventually(c.t, "the store to delete a file", func() bool { return c.files.Delete(c.t.Context(), name) == nil })
		}
	}}
}

func (c *cluster) fragileImages() (names []string) {
	harness.Eventually(c.t, "the store to list files", func() bool {
		var err error
		names, err = c.files.List(c.t.Context(), c.fragileDir)
		return err == nil
	})
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "image") })
}

// replaceFile does nothing if the file has gone or has been written again, as when its region recovers without it.
func (c *cluster) replaceFile(name string, from, to []byte) {
	if c.fileIs(name, from) {
		harness.Eventually(c.t, "the store to take a file", func() bool { return replace(c.t.Context(), c.files, name, to) == nil })
	}
}

func (c *cluster) fileIs(name string, data []byte) (is bool) {
	harness.Eventually(c.t, "the store to give a file", func() bool {
		found, err := c.files.Get(c.t.Context(), name)
		is = err == nil && bytes.Equal(found, data)
		return err == nil || errors.Is(err, fs.ErrNotExist)
	})
	return is
}

func replace(ctx context.Context, files store.Store, name string, data []byte) error {
	return errors.Join(files.Delete(ctx, name), files.Create(ctx, name, data))
}
