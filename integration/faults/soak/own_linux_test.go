package soak

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"github.com/rootmeta/rootmeta/integration/harness"
)

// own is the role, the group and the table of the programs on Join.
const own = "own"

// owners asks those programs in turn for each key, whatever its route. None may serve one once a later owner has.
type owners struct {
	programs []*member
	newest   map[string]uint64 // epochs
}

// ask returns how many keys were served.
func (o *owners) ask(ctx context.Context) (served int, _ error) {
	const patience = 100 * time.Millisecond // One may be frozen.
	for _, key := range keys[:registers/2] {
		answered := false
		for _, m := range o.programs {
			brief, cancel := context.WithTimeout(ctx, patience)
			body, _, _ := m.get(brief, "/?key="+url.QueryEscape(key))
			cancel()
			if epoch, err := strconv.ParseUint(body, 10, 64); err == nil && epoch < o.newest[key] {
				return served, violated("%s served %q at epoch %d, after another did at %d", m.name, key, epoch, o.newest[key])
			} else if err == nil {
				o.newest[key], answered = epoch, true
			}
		}
		if answered {
			served++
		}
	}
	return served, nil
}

func (o *owners) verify(ctx context.Context) error {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(pollEvery) {
		if served, err := o.ask(ctx); err != nil || served == registers/2 {
			return err
		}
	}
	return violated("some keys of the table %s are not served", own)
}
