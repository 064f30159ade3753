package coord

// A cluster's nodes in ZooKeeper. Each holds one line of JSON.
//
//	PATH/cluster                 the stamp: which store this path belongs to
//	PATH/root-region-server      the root pointer
//	PATH/master                  ephemeral: the elected master
//	PATH/members/ROLE@HOST:PORT  ephemeral: one for each master and built-in region server

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/url"

	"github.com/go-zookeeper/zk"
)

const (
	stampNode   = "/cluster"
	rootNode    = "/root-region-server"
	masterNode  = "/master"
	membersNode = "/members"

	digestUser = "rootmeta"
)

// A presence is what an ephemeral node holds.
type presence struct {
	Member
	Incarnation string `json:"life"`
}

func memberNode(m Member) string {
	return membersNode + "/" + url.PathEscape(m.Role+"@"+m.Server)
}

// digestPassword derives the password, which ZooKeeper receives in the clear, from the secret,
// which opens much more than ZooKeeper.
func digestPassword(secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("ZooKeeper digest"))
	return hex.EncodeToString(mac.Sum(nil))
}

func (s *session) acl() []zk.ACL {
	if len(s.secrets) == 0 {
		return zk.WorldACL(zk.PermAll)
	}
	return append(zk.DigestACL(zk.PermAll, digestUser, digestPassword(s.secrets[0])), zk.WorldACL(zk.PermRead)...)
}

// authenticate lasts for the session: the library repeats it on each connection.
func (s *session) authenticate(ctx context.Context, secrets []string) error {
	for _, secret := range secrets {
		if err := s.do(ctx, func(c *zk.Conn) error { return c.AddAuth("digest", []byte(digestUser+":"+digestPassword(secret))) }); err != nil {
			return err
		}
	}
	s.secrets = secrets
	return nil
}

func (s *session) do(ctx context.Context, f func(*zk.Conn) error) error {
	_, err := call(ctx, s, func(c *zk.Conn) (struct{}, error) { return struct{}{}, f(c) })
	return err
}

// A znode is a node as it was read. Its stat is nil if it was absent.
type znode struct {
	data []byte
	stat *zk.Stat
}

// presence returns the zero value for a node that is absent, or that rootmeta did not write.
func (n znode) presence() presence {
	var p presence
	if json.Unmarshal(n.data, &p) != nil {
		return presence{}
	}
	return p
}

func (s *session) get(ctx context.Context, path string) (znode, error) {
	return call(ctx, s, func(c *zk.Conn) (znode, error) {
		data, stat, err := c.Get(path)
		if err != nil {
			return znode{}, ignore(err, zk.ErrNoNode)
		}
		return znode{data, stat}, nil
	})
}

// put writes a persistent node if it is still as it was read.
func (s *session) put(ctx context.Context, path string, was znode, data []byte) error {
	return s.do(ctx, func(c *zk.Conn) (err error) {
		if was.stat == nil {
			_, err = c.Create(path, data, zk.FlagPersistent, s.acl())
		} else {
			_, err = c.Set(path, data, was.stat.Version)
		}
		return err
	})
}

// putEphemeral creates an ephemeral node. If one was there, nobody sees a moment without it.
//
// A node that is made again starts at version 0 again, so this may also replace one that another
// process has made since the read. That one puts its member back, or loses the lead: a needless
// election at worst, since terms fence masters.
func (s *session) putEphemeral(ctx context.Context, path string, was znode, data []byte) error {
	return s.do(ctx, func(c *zk.Conn) (err error) {
		if was.stat == nil {
			_, err = c.Create(path, data, zk.FlagEphemeral, s.acl())
		} else {
			_, err = c.Multi(&zk.DeleteRequest{Path: path, Version: was.stat.Version},
				&zk.CreateRequest{Path: path, Data: data, Acl: s.acl(), Flags: zk.FlagEphemeral})
		}
		return err
	})
}

// makePath creates a cluster's path. Those above it stay open, since other clusters may share them.
func (s *session) makePath(ctx context.Context, path string) error {
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '/' {
			continue
		}
		acl := zk.WorldACL(zk.PermAll)
		if end == len(path) {
			acl = s.acl()
		}
		err := s.do(ctx, func(c *zk.Conn) error {
			found, _, err := c.Exists(path[:end]) // Creating it would need a right to its parent.
			if err == nil && !found {
				_, err = c.Create(path[:end], nil, zk.FlagPersistent, acl)
			}
			return ignore(err, zk.ErrNodeExists)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// watch returns a channel that fires once, when the node is created, changed or deleted.
func (s *session) watch(ctx context.Context, path string) (<-chan zk.Event, error) {
	return call(ctx, s, func(c *zk.Conn) (<-chan zk.Event, error) {
		_, _, fired, err := c.ExistsW(path)
		return fired, err
	})
}

// watchChildren is like watch, for the list of a node's children.
func (s *session) watchChildren(ctx context.Context, path string) (<-chan zk.Event, error) {
	return call(ctx, s, func(c *zk.Conn) (<-chan zk.Event, error) {
		_, _, fired, err := c.ChildrenW(path)
		if !errors.Is(err, zk.ErrNoNode) {
			return fired, err
		}
		found, _, fired, err := c.ExistsW(path)
		if found && err == nil {
			_, _, fired, err = c.ChildrenW(path)
		}
		return fired, err
	})
}

// raced reports whether another process changed a node between a read and a write.
func raced(err error) bool {
	return errors.Is(err, zk.ErrNodeExists) || errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNoNode)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
