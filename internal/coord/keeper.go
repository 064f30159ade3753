package coord

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/rootmeta/rootmeta/internal/base/wait"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/root"
)

const (
	maxReadsInFlight = 16
	maxRacesInARow   = 3
)

// A keeper makes ZooKeeper agree with the process's desired, and the view with ZooKeeper, for the
// length of one session. Every pass reads before it writes, so a lost reply needs no special care.
type keeper struct {
	*ZooKeeper
	session *session
	members []Member // nil if they have to be read

	admitted, furnished bool
	admittedFor         *campaign

	// A watch cannot be removed, so each is set again only after it has fired, or on a new connection.
	rootWatch, masterWatch, membersWatch <-chan zk.Event
}

// serve returns nil when the session or ctx is over, and an error if the process was refused.
func (k *keeper) serve(ctx context.Context) error {
	var giveUp <-chan time.Time
	var connections int64
	races := 0
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if k.session.connected.Load() {
			giveUp = nil
			if n := k.session.connections.Load(); n != connections {
				// The library restores watches as of the latest reply, which may be one of the new
				// connection's. So a change while there was none may never fire them.
				connections, k.rootWatch, k.masterWatch, k.membersWatch = n, nil, nil, nil
			}
			switch err := k.pass(ctx); {
			case ctx.Err() != nil:
				return nil
			case err == nil:
				races = 0
				k.note(nil)
			case errors.Is(err, zk.ErrNoAuth), errors.Is(err, zk.ErrAuthFailed):
				return region.Errorf(region.ErrDenied, "ZooKeeper at %s denies access: its nodes were made with another token, or by another user", k.address)
			case errors.Is(err, region.ErrInvalid), errors.Is(err, region.ErrDenied), errors.Is(err, region.ErrDamaged):
				return err
			case raced(err) && races < maxRacesInARow:
				races++
				continue
			default:
				k.note(err)
				retry = time.After(retryPause)
			}
		} else if giveUp == nil {
			// A session that is cut off never hears that it has expired, and an ensemble that was
			// wiped refuses it for ever, for having seen the future.
			giveUp = time.After(k.options.SessionTimeout)
			k.board.update(func(v *View) { v.Connected = false })
		}
		if !k.wait(ctx, retry, giveUp) {
			break
		}
	}
	return nil
}

// wait returns when there may be something to do, and reports whether the session goes on.
func (k *keeper) wait(ctx context.Context, retry, giveUp <-chan time.Time) bool {
	select {
	case <-k.rootWatch:
		k.rootWatch = nil
	case <-k.masterWatch:
		k.masterWatch = nil
	case <-k.membersWatch:
		k.membersWatch = nil
	case <-k.wake:
	case <-k.session.changed:
	case <-retry:
	case <-giveUp:
		return false
	case <-k.session.over.Done():
		k.options.Log.Warn("the ZooKeeper session expired")
		return false
	case <-ctx.Done():
	}
	return true
}

func (k *keeper) pass(ctx context.Context) error {
	k.mu.Lock()
	want, asked := k.want, k.asked
	k.want.depose = ""
	k.mu.Unlock()

	if err := k.prepare(ctx, want); err != nil {
		return err
	}
	err := k.reconcile(ctx, want)
	if errors.Is(err, zk.ErrNoNode) { // The path may have been deleted under a live session.
		k.admitted, k.furnished = false, false
	}
	if err != nil {
		return err
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if k.asked == asked { // Otherwise a newer edit has asked for another pass.
		close(k.settled)
		k.settled = make(chan struct{})
	}
	return nil
}

// prepare does what a session needs only once.
func (k *keeper) prepare(ctx context.Context, want desired) error {
	if secrets := k.options.Secrets(); !slices.Equal(secrets, k.session.secrets) {
		if err := k.session.authenticate(ctx, secrets); err != nil {
			return err
		}
		k.furnished = false
	}
	// A master that was deposed because its store moved to another ZooKeeper would win here again.
	newCampaign := want.campaign != nil && want.campaign != k.admittedFor
	if k.options.Admit != nil && (!k.admitted || newCampaign) {
		stamp := Stamp{k.session, k.address, new(bool)}
		if err := k.options.Admit(ctx, stamp); err != nil && !*stamp.failed {
			return admissionError{err}
		} else if err != nil {
			return err
		}
		k.admitted, k.admittedFor = true, want.campaign
	}
	if want.writes() && !k.furnished {
		if err := k.furnish(ctx); err != nil {
			return err
		}
		k.furnished = true
	}
	return nil
}

// furnish makes the persistent nodes, and protects any that were made under no secret, or an earlier one.
func (k *keeper) furnish(ctx context.Context) error {
	if err := k.session.makePath(ctx, k.address.Path); err != nil {
		return err
	}
	if err := k.session.put(ctx, k.address.Path+membersNode, znode{}, nil); ignore(err, zk.ErrNodeExists) != nil {
		return err
	}
	if len(k.session.secrets) == 0 {
		return nil
	}
	for _, node := range slices.AppendSeq([]string{"", membersNode, stampNode, rootNode}, maps.Keys(k.created)) {
		_, err := call(ctx, k.session, func(c *zk.Conn) (*zk.Stat, error) { return c.SetACL(k.address.Path+node, k.session.acl(), -1) })
		if ignore(err, zk.ErrNoNode) != nil && !k.created[node] { // An ephemeral one may be another's by now.
			return err
		}
	}
	return nil
}

// watchSecrets has a pass made whenever they change.
func (z *ZooKeeper) watchSecrets(ctx context.Context) {
	for seen := z.options.Secrets(); len(seen) > 0 && wait.Sleep(ctx, secretsEvery) == nil; {
		if now := z.options.Secrets(); !slices.Equal(now, seen) {
			seen = now
			wait.Wake(z.wake)
		}
	}
}

// reconcile sets each watch before it reads, so that no change falls between the two.
func (k *keeper) reconcile(ctx context.Context, want desired) (err error) {
	view, _ := k.board.read()
	if k.membersWatch == nil {
		if k.membersWatch, err = k.session.watchChildren(ctx, k.address.Path+membersNode); err != nil {
			return err
		}
		k.members = nil
	}
	if k.masterWatch == nil {
		if k.masterWatch, err = k.session.watch(ctx, k.address.Path+masterNode); err != nil {
			return err
		}
	}
	if k.rootWatch == nil {
		if k.rootWatch, err = k.session.watch(ctx, k.address.Path+rootNode); err != nil {
			return err
		}
	}
	if view.Members, err = k.keepMembers(ctx, want.members); err != nil {
		return err
	}
	if view.Root, err = k.keepRoot(ctx, want, view.Root); err != nil {
		return err
	}
	var elected bool
	if view.Master, elected, err = k.keepMaster(ctx, want.campaign, want.depose); err != nil {
		return err
	}
	view.Connected = true
	k.board.update(func(v *View) { *v = view })
	if elected && !wait.Closed(want.campaign.won) {
		close(want.campaign.won)
	}
	return nil
}

func (k *keeper) keepMembers(ctx context.Context, own []Member) ([]Member, error) {
	for _, m := range own {
		if _, _, err := k.occupy(ctx, memberNode(m), m, true, ""); err != nil {
			return nil, err
		}
		if !slices.Contains(k.members, m) {
			k.members = nil
		}
	}
	if k.members != nil {
		return k.members, nil
	}
	dir := k.address.Path + membersNode
	names, err := call(ctx, k.session, func(c *zk.Conn) ([]string, error) {
		names, _, err := c.Children(dir)
		return names, ignore(err, zk.ErrNoNode)
	})
	if err != nil {
		return nil, err
	}
	members := make([]Member, len(names))
	var reads errgroup.Group
	reads.SetLimit(maxReadsInFlight)
	for i, name := range names {
		reads.Go(func() error {
			node, err := k.session.get(ctx, dir+"/"+name)
			members[i] = node.presence().Member
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	k.members = slices.DeleteFunc(members, func(m Member) bool { return m.Server == "" })
	slices.SortFunc(k.members, compareMembers)
	return k.members, nil
}

// keepRoot returns the pointer. Any member puts back the last that it saw, so that clients find
// -ROOT- after a wipe even if there is no master.
func (k *keeper) keepRoot(ctx context.Context, want desired, seen root.Pointer) (root.Pointer, error) {
	node, err := k.session.get(ctx, k.address.Path+rootNode)
	if err != nil {
		return root.Pointer{}, err
	}
	held, _ := root.ParsePointer(node.data) // One that is absent or unreadable counts as none.
	best := want.root
	if want.writes() && seen.Epoch > best.Epoch {
		best = seen
	}
	if best.Epoch <= held.Epoch {
		return held, nil
	}
	data, err := json.Marshal(best)
	if err != nil {
		return root.Pointer{}, err
	}
	return best, k.session.put(ctx, k.address.Path+rootNode, node, data)
}

// keepMaster returns the master, and whether that is this process by the campaign c, which may be nil.
func (k *keeper) keepMaster(ctx context.Context, c *campaign, depose string) (master string, elected bool, err error) {
	if c != nil {
		leading := wait.Closed(c.won)
		holder, held, err := k.occupy(ctx, masterNode, Member{Role: RoleMaster, Server: c.server}, !leading, depose)
		if err == nil && leading && !held {
			k.withdraw(c)
		}
		return holder.Server, held, err
	}
	path := k.address.Path + masterNode
	node, err := k.session.get(ctx, path)
	if holder := node.presence(); err != nil || holder.Incarnation != k.incarnation {
		return holder.Server, false, err
	}
	return "", false, k.session.do(ctx, func(c *zk.Conn) error { return c.Delete(path, node.stat.Version) })
}

// occupy makes an ephemeral node this session's if it can, and returns who then has it. It creates
// one that is absent only if create is set.
//
// It takes over from this incarnation's earlier sessions, and once from another incarnation at the same address.
// That incarnation is most likely dead; if it is not, once keeps the two from fighting. It also takes over from the server to oust.
func (k *keeper) occupy(ctx context.Context, name string, m Member, create bool, oust string) (holder Member, held bool, err error) {
	node, err := k.session.get(ctx, k.address.Path+name)
	if err != nil {
		return Member{}, false, err
	}
	found, own := node.presence(), presence{m, k.incarnation}
	switch {
	case node.stat == nil:
		if !create {
			return Member{}, false, nil
		}
	case found == own && node.stat.EphemeralOwner == k.session.conn.SessionID():
		k.created[name] = true
		return m, true, nil
	case create && oust != "" && found.Server == oust:
	case found.Incarnation != k.incarnation && (found.Server != m.Server || k.created[name]):
		return found.Member, false, nil
	}
	data, err := json.Marshal(own)
	if err != nil {
		return Member{}, false, err
	}
	if err := k.session.putEphemeral(ctx, k.address.Path+name, node, data); err != nil {
		return Member{}, false, err
	}
	k.created[name] = true
	return m, true, nil
}
