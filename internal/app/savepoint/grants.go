package savepoint

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/catalog/audit"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A UserPlan is what a restore gives to one user.
type UserPlan struct {
	Name string
	// New says that the cluster has no such user, so that the saved token starts to work.
	New bool
	// Grants are those that the user does not have yet.
	Grants []catalog.Grant

	tokenHash []byte
}

// removals say whose rights a cluster has taken away. Only a whole restore that is told to bring the users gives those back.
type removals struct {
	// saved says that this is the cluster that was saved, so whatever it lacks was removed.
	saved bool
	// These are by user, from the audit trail.
	dropped, revoked map[string]bool
}

func (p *Plan) readRemovals(ctx context.Context) (removals, error) {
	cluster, err := identify(ctx, p.client)
	r := removals{cluster == p.savepoint.Cluster, map[string]bool{}, map[string]bool{}}
	byAction := map[string]map[string]bool{
		audit.Of(wire.Admin_DropUser_FullMethodName, nil).GetAction(): r.dropped,
		audit.Of(wire.Admin_Revoke_FullMethodName, nil).GetAction():   r.revoked,
	}
	for request := (&wire.AuditRequest{}); err == nil; {
		var page *wire.AuditResponse
		page, err = session.CallMaster(ctx, p.client.Session(), "read the audit trail", wire.AdminClient.Audit, request)
		for _, e := range page.GetEvents() {
			mayHaveHappened := e.GetOutcome() == audit.Outcome(nil) || e.GetOutcome() == audit.Outcome(region.ErrUnknownOutcome)
			if users := byAction[e.GetAction()]; users != nil && mayHaveHappened {
				users[e.GetSubject()] = true
			}
		}
		if request.Resume = page.GetResume(); len(request.GetResume()) == 0 {
			break
		}
	}
	return r, err
}

// planUsers settles which users and grants come back, and names the users who do not.
func (p *Plan) planUsers(ctx context.Context, options Options) error {
	whole, saved := len(options.Choices) == 0, p.savepoint.Users
	if len(saved) == 0 && options.Users == Always && !p.savepoint.WithUsers {
		return invalid("%s has no users: they were not saved", region.Escape(p.savepoint.files.String()))
	} else if len(saved) == 0 || options.Users == Never {
		return nil
	}
	present, err := p.presentUsers(ctx)
	if errors.Is(err, region.ErrDenied) && options.Users == IfFitting {
		p.leaveOut("the users, which only an admin of everything may restore")
		return nil
	} else if err != nil {
		return err
	}
	var removed removals
	if !whole || options.Users == IfFitting {
		if removed, err = p.readRemovals(ctx); err != nil {
			return err
		}
	}
	asked := options.Users == Always || whole && len(present) == 0
	for _, row := range saved {
		u, _ := row.decode() // It was checked as it was read.
		there, found := present[u.Name]
		grants, err := p.missingGrants(ctx, u, there, whole)
		switch {
		case err != nil:
			return err
		case found && len(grants) == 0 && (!whole || there.TokenHash == u.TokenHash): // Nothing is missing.
		case found && !asked && there.TokenHash != u.TokenHash:
			p.leaveOut("user %s, who has another token here", u.Name)
		case !found && (removed.saved || removed.dropped[u.Name]):
			p.leaveOut("user %s, who was dropped from this cluster; --users-only undoes that", u.Name)
		case found && (removed.saved || removed.dropped[u.Name] || removed.revoked[u.Name]):
			p.leaveOut("the grants %v of user %s, who has lost rights in this cluster", grants, u.Name)
		case !whole && len(grants) == 0:
			p.leaveOut("user %s, who has no grant on just what is restored", u.Name)
		case !asked && found:
			p.leaveOut("the grants %v of user %s; --users brings them", grants, u.Name)
		case !asked:
			p.leaveOut("user %s; --users brings the users", u.Name)
		case found && there.TokenHash != u.TokenHash:
			return region.Errorf(region.ErrExists, "user %s already exists with another token, and is never overwritten: drop the user, or leave out --users", u.Name)
		default:
			p.Users = append(p.Users, UserPlan{u.Name, !found, grants, u.TokenHash[:]})
			if rest := slices.DeleteFunc(u.Grants, func(g catalog.Grant) bool { return has(grants, g) || has(there.Grants, g) }); len(rest) > 0 {
				p.leaveOut("the grants %v of user %s, which are not on what is restored", rest, u.Name)
			}
		}
	}
	return nil
}

func has(grants []catalog.Grant, g catalog.Grant) bool {
	return slices.ContainsFunc(grants, func(held catalog.Grant) bool { return held.String() == g.String() })
}

func (p *Plan) presentUsers(ctx context.Context) (map[string]catalog.User, error) {
	users := map[string]catalog.User{}
	for row, err := range p.client.Table(region.CatalogTable).Scan(ctx, catalog.Users()) {
		var u catalog.User
		if err == nil {
			u, err = catalog.DecodeUser(row.Key, row.Columns)
		}
		if err != nil {
			return nil, err
		}
		users[u.Name] = u
	}
	return users, nil
}

// missingGrants returns those saved grants that the user who is there lacks, and that will give something. Unless the
// restore is whole, they are only those on the very tables and views that it brings back: a copy is another table.
func (p *Plan) missingGrants(ctx context.Context, saved, there catalog.User, whole bool) (grants []catalog.Grant, err error) {
	for _, g := range saved.Grants {
		gives := g.Right != catalog.Serve && p.bringsBack(g.Scope, whole)
		if !gives && whole {
			live, err := honoured(ctx, p.client, []catalog.Grant{g}, true)
			if err != nil {
				return nil, err
			}
			gives = len(live) > 0
		}
		if gives && !slices.Contains(there.Grants, g) {
			grants = append(grants, g)
		}
	}
	return grants, nil
}

func (p *Plan) bringsBack(scope string, withDatabases bool) bool {
	return slices.ContainsFunc(p.Tables, func(t TablePlan) bool { return t.Name == scope && t.UID == t.From.UID }) ||
		slices.ContainsFunc(p.Views, func(v ViewPlan) bool { return v.To.Name == scope && v.To.UID == v.From.UID }) ||
		withDatabases && slices.ContainsFunc(p.Databases, func(name string) bool { return catalog.DatabaseScope(name) == scope })
}

// restoreUsers looks at each grant again, as a table that has only the name is another.
func (r *restore) restoreUsers(ctx context.Context) error {
	for _, u := range r.Users {
		if u.New {
			request := &wire.CreateUserRequest{RequestId: rand.Text(), User: u.Name, TokenHash: u.tokenHash}
			if err := r.run(ctx, "user "+u.Name, session.Bind(wire.NewAdminClient, wire.AdminClient.CreateUser, request)); err != nil {
				return err
			}
		}
		live, err := honoured(ctx, r.client, u.Grants, true)
		if err != nil {
			return err
		}
		for _, g := range u.Grants {
			if !has(live, g) {
				r.leaveOut("the grant %v of user %s, as that is not the one that was saved", g, u.Name)
			} else if _, err := r.client.Admin().Grant(ctx, u.Name, client.Grant{Right: g.Right.String(), Scope: g.Scope}); err != nil {
				return err
			}
		}
	}
	return nil
}
