package coord

import (
	"bytes"
	"context"

	"github.com/go-zookeeper/zk"
)

// A Stamp is the node that says which store a ZooKeeper path belongs to. It is good for one call
// of [Options.Admit].
type Stamp struct {
	session *session
	address Address
	failed  *bool // a call of ZooKeeper has
}

// Address returns the ensemble and the path, in canonical form.
func (s Stamp) Address() string { return s.address.String() }

// Read returns the stamp, or nil if there is none.
func (s Stamp) Read(ctx context.Context) ([]byte, error) {
	node, err := s.read(ctx)
	*s.failed = err != nil
	return node.data, err
}

func (s Stamp) read(ctx context.Context) (znode, error) {
	// A follower that lags would show a path in use as an empty one.
	if _, err := call(ctx, s.session, func(c *zk.Conn) (string, error) { return c.Sync("/") }); err != nil {
		return znode{}, err
	}
	return s.session.get(ctx, s.address.Path+stampNode)
}

// Swap writes the stamp if it still holds old, which is nil for none, and reports whether it did.
func (s Stamp) Swap(ctx context.Context, old, stamp []byte) (_ bool, err error) {
	defer func() { *s.failed = err != nil }()
	node, err := s.read(ctx)
	if err != nil || !bytes.Equal(node.data, old) {
		return false, err
	}
	if err := s.session.makePath(ctx, s.address.Path); err != nil {
		return false, err
	}
	err = s.session.put(ctx, s.address.Path+stampNode, node, stamp)
	if raced(err) {
		return false, nil
	}
	return err == nil, err
}
