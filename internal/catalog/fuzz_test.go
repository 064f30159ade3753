package catalog_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/region"
)

// columnsOf reads NAME=VALUE|NAME=VALUE…
func columnsOf(text string) map[string]string {
	columns := map[string]string{}
	for column := range strings.SplitSeq(text, "|") {
		name, value, _ := strings.Cut(column, "=")
		columns[name] = value
	}
	return columns
}

func FuzzAnEntryComesBackOrIsDamaged(f *testing.F) {
	f.Add("uid=u|state=ready|group=g|data_version=1|migrated_at=7|migrated_hash=h")
	f.Add(`uid=u|state=ready|base=t|base_uid=b|from=\x00é|to=z`)
	f.Fuzz(func(t *testing.T, text string) {
		e, err := catalog.Decode(catalog.Key("d:t"), columnsOf(text))
		if errors.Is(err, region.ErrDamaged) {
			return
		} else if err != nil || e.Name != "d:t" || e.UID == "" {
			t.Fatalf("got %+v, %v", e, err)
		}
		if e.IsView() { // Columns of the other kind are not written again.
			e.Group, e.MigratedHash = "", ""
		} else {
			e.BaseUID = ""
		}
		if again, err := catalog.Decode(catalog.Key(e.Name), e.Columns()); err != nil || again != e {
			t.Fatalf("%+v came back as %+v, %v", e, again, err)
		}
	})
}

func FuzzAUserHasOnlyTheGrantsThatTheRowSpells(f *testing.F) {
	f.Add("read t=uid t|admin *=always |write d:*=7 |serve g= |fly t=uid t")
	f.Fuzz(func(t *testing.T, text string) {
		columns := columnsOf("token_sha256=" + strings.Repeat("0a", 32) + "|" + text)
		u, err := catalog.DecodeUser(catalog.UserKey("u"), columns)
		if errors.Is(err, region.ErrDamaged) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		for _, g := range u.Grants {
			_, spelled := columns[g.String()]
			if _, qualified := columns[g.Right.String()+" "+catalog.Qualified(g.Scope)]; !spelled && !qualified {
				t.Fatalf("%q grants %v", columns, g)
			}
		}
		if again, err := catalog.DecodeUser(catalog.UserKey(u.Name), u.Columns()); err != nil || !reflect.DeepEqual(again.Columns(), u.Columns()) {
			t.Fatalf("%+v came back as %+v, %v", u, again, err)
		}
	})
}

func FuzzATokenNamesItsUser(f *testing.F) {
	f.Add("a.b")
	f.Add("rm..")
	f.Fuzz(func(t *testing.T, text string) {
		if name, ok := catalog.TokenUser(text); ok && !strings.HasPrefix(text, "rm."+name+".") {
			t.Fatalf("%q is taken to be of %q", text, name)
		}
		if name, ok := catalog.TokenUser(catalog.NewToken(text)); ok != (region.CheckName("user", text) == nil) || name != text {
			t.Fatalf("a token of %q is of %q, %v", text, name, ok)
		}
	})
}
