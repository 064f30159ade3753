package access

import (
	"errors"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/meta"
	"github.com/rootmeta/rootmeta/region"
)

func TestAnErrorKeepsItsKindAndLosesAHiddenRegionsName(t *testing.T) {
	named := func(table, start string) error {
		r := region.Region{Table: table, Range: region.Range{Start: start}, ID: 7}
		return region.Errorf(region.ErrDamaged, "region %s: a file is missing", r.Name())
	}
	index, table := named(region.MetaTable, meta.Boundary("t", "kim, jo")), named("t", "kim, jo")
	says := func(message string) error { return region.Errorf(region.ErrDamaged, "asking at host:1: %s", message) }
	for _, test := range []struct {
		user  account
		err   error
		shown bool
	}{
		{account{}, index, false},
		{account{}, named(region.CatalogTable, "user/kim"), false},
		{account{}, says("host:1 does not own key t,kim,0 of .META."), false},
		{account{}, says("host:1 does not own key .META.,t,kim,0,0 of -ROOT-"), false},
		{account{}, says("no region of .META. covers t,kim,0 yet"), false},
		{account{}, says("index row t,kim,7 does not hold a route"), false},
		{account{hasViews: true}, says("host:1 does not own key kim of t"), false},
		{account{}, says("there is no row kim of t"), true},
		{account{}, table, true},
		{account{hasViews: true}, table, false},
		{account{hasViews: true, everywhere: catalog.Read}, index, true},
	} {
		c := call{user: &test.user}
		reply := &wire.LookupResponse{Answers: []*wire.Answer{{Error: rpc.WireError(test.err)}}}
		c.redactReply(reply)
		for _, err := range []error{c.redact(test.err), rpc.Error(reply.GetAnswers()[0].GetError())} {
			if !errors.Is(err, region.ErrDamaged) || strings.Contains(err.Error(), "kim") != test.shown {
				t.Errorf("%q became %q", test.err, err)
			}
		}
	}
}
