package compat

import (
	"fmt"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

// goRecord describes every exported name of every package that another module can import. Under
// integration/, only clustertest is for other people.
func goRecord(t *testing.T) (lines []string) {
	packages, err := compiled()
	must(t, err)
	for path := range packages {
		dir, ours := strings.CutPrefix(path, module)
		if !ours || strings.Contains(path, "/internal/") || strings.HasPrefix(dir, "examples/") || strings.HasPrefix(dir, "integration/") && dir != "integration/clustertest" {
			continue
		}
		if p := readPackage(t, dir); p.Name() != "main" {
			lines = append(lines, describePackage(p.Package)...)
		}
	}
	for _, line := range lines {
		// A master runs on a store and a coordinator, which only this module can make.
		if strings.Contains(line, "internal/") && !strings.HasPrefix(line, "master: func New(") {
			t.Errorf("no other module can use this, so it should not be exported: %s", line)
		}
	}
	return lines
}

func describePackage(p *types.Package) (lines []string) {
	d := describer{p}
	for _, name := range p.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch o := p.Scope().Lookup(name).(type) {
		case *types.Const:
			lines = append(lines, fmt.Sprintf("const %s %s = %s", name, d.name(o.Type()), o.Val().ExactString()))
		case *types.Var:
			lines = append(lines, "var "+name+" "+d.name(o.Type()))
		case *types.Func:
			lines = append(lines, "func "+name+d.signature(o.Signature()))
		case *types.TypeName:
			lines = append(lines, d.declaration(o)...)
		}
	}
	for i := range lines {
		lines[i] = strings.TrimPrefix(p.Path(), module) + ": " + lines[i]
	}
	return lines
}

// A describer writes types without what callers cannot rely on, such as the names of parameters.
type describer struct{ home *types.Package }

func (d describer) declaration(o *types.TypeName) (lines []string) {
	head := "type " + o.Name()
	switch under := o.Type().Underlying().(type) {
	case *types.Interface:
		// One line, since a new method breaks whoever implements it.
		var methods []string
		for m := range under.Methods() {
			methods = append(methods, m.Name()+d.signature(m.Signature()))
		}
		return []string{head + " interface { " + strings.Join(methods, "; ") + " }"}
	case *types.Struct:
		lines = append(lines, head+" struct")
		for i := range under.NumFields() {
			if f := under.Field(i); f.Exported() {
				line := fmt.Sprintf("%s struct, %s %s %s", head, f.Name(), d.name(f.Type()), under.Tag(i))
				if f.Embedded() {
					line += "embedded"
				}
				lines = append(lines, strings.TrimSpace(line))
			}
		}
		// A struct with nothing exported is a handle, and only pointers to it are compared.
		if len(lines) > 1 && types.Comparable(under) {
			lines = append(lines, head+" struct, comparable")
		}
	case *types.Signature:
		if hidden := d.name(under); strings.Contains(hidden, "unexported") { // an option
			lines = append(lines, head+" func")
		} else {
			lines = append(lines, head+" "+hidden)
		}
	default:
		lines = append(lines, head+" "+d.name(under))
	}
	if o.IsAlias() {
		lines = append(lines, head+" = "+d.name(o.Type()))
	}
	// A value's methods are listed for its pointer too, so moving one from the pointer is an addition.
	for receiver, t := range map[string]types.Type{o.Name(): o.Type(), "*" + o.Name(): types.NewPointer(o.Type())} {
		for m := range types.NewMethodSet(t).Methods() {
			if f := m.Obj().(*types.Func); f.Exported() {
				lines = append(lines, "method ("+receiver+") "+f.Name()+d.signature(f.Signature()))
			}
		}
	}
	return lines
}

func (d describer) signature(s *types.Signature) string {
	params, results := d.list(s.Params()), d.list(s.Results())
	if s.Variadic() {
		params[len(params)-1] = "..." + params[len(params)-1][len("[]"):]
	}
	text := "(" + strings.Join(params, ", ") + ")"
	if len(results) > 1 {
		return text + " (" + strings.Join(results, ", ") + ")"
	}
	return strings.TrimSpace(text + " " + strings.Join(results, ""))
}

func (d describer) list(tuple *types.Tuple) (names []string) {
	for v := range tuple.Variables() {
		names = append(names, d.name(v.Type()))
	}
	return names
}

func (d describer) name(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Signature:
		return "func" + d.signature(t)
	case *types.Pointer:
		return "*" + d.name(t.Elem())
	case *types.Slice:
		return "[]" + d.name(t.Elem())
	case *types.Named:
		if t.Obj().Pkg() == d.home && !t.Obj().Exported() {
			return "unexported"
		}
	}
	return types.TypeString(types.Unalias(t), func(p *types.Package) string {
		if p.Path() == d.home.Path() {
			return ""
		}
		return strings.TrimPrefix(p.Path(), module)
	})
}

func TestTheGoRecordTellsABreakFromAnAddition(t *testing.T) {
	const before = `package p
		const Limit = 8
		type Handler interface{ Open(name string) error }
		type Route struct{ Epoch uint64; hidden int }
		func (Route) String() string { return "" }
		func Do(key string, f func(r Route)) {}`
	describe := func(text string) []string {
		set := token.NewFileSet()
		file, err := parser.ParseFile(set, "p.go", text, 0)
		must(t, err)
		return describePackage(checkTypes(t, "p", set, file).Package)
	}
	for _, change := range []struct {
		from, to string
		breaks   bool
	}{
		{"func Do", "func do", true},
		{"key string", "key []byte", true},
		{"(r Route))", "(r Route), more ...int)", true},
		{"Limit = 8", "Limit = 4", true},
		{"error }", "error; Close() }", true},
		{"Epoch uint64", "Epoch int64", true},
		{"hidden int", "hidden []int", true},
		{"(Route) String", "(*Route) String", true},
		{"hidden int", "Server string", false},
		{"key string, f func(r ", "k string, g func(route ", false},
		{"const", "func New() {}; const", false},
	} {
		if lost := without(describe(before), describe(strings.Replace(before, change.from, change.to, 1))); len(lost) > 0 != change.breaks {
			t.Errorf("%+v loses %q", change, lost)
		}
	}
}
