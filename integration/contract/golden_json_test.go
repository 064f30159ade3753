package contract

import (
	"cmp"
	"go/ast"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// jsonRecord follows the source of each command to the records that it prints. Running the commands
// would miss the fields that appear only in a bad hour.
func jsonRecord(t *testing.T) []string {
	r := &jsonReader{t: t, source: readPackage(t, "internal/app/cli"), functions: map[types.Object]*ast.FuncDecl{}, seen: map[visit]bool{}}
	for _, file := range r.files {
		for _, d := range file.Decls {
			if f, ok := d.(*ast.FuncDecl); ok {
				r.functions[r.Defs[f.Name]] = f
			}
		}
	}
	r.follow(r.functions[r.Scope().Lookup("Run")], "")
	// Should this reader lose its way, it must not go on to promise less in silence.
	for _, tag := range literals(t, "internal/app/cli", `^json:"`) {
		name, _, _ := strings.Cut(reflect.StructTag(tag).Get("json"), ",")
		if !slices.ContainsFunc(r.lines, func(line string) bool { return strings.Contains(line, name+" ") }) {
			t.Errorf("found no command that prints %s", tag)
		}
	}
	return r.lines
}

type jsonReader struct {
	t *testing.T
	*source
	functions map[types.Object]*ast.FuncDecl
	seen      map[visit]bool
	lines     []string
}

type visit struct {
	function *ast.FuncDecl
	command  string
}

// follow reads a function, and all that it refers to, as part of a command.
func (r *jsonReader) follow(f *ast.FuncDecl, command string) {
	if f == nil || r.seen[visit{f, command}] {
		return
	}
	r.seen[visit{f, command}] = true
	command = strings.TrimSpace(command + " " + r.commandMadeBy(f))
	for node := range ast.Preorder(f.Body) {
		switch node := node.(type) {
		case *ast.Ident:
			r.follow(r.functions[r.Uses[node]], command)
		case *ast.CallExpr:
			if r.prints(node) {
				r.record(cmp.Or(command, "any failure")+": ", node.Args[0])
			}
		}
	}
}

// commandMadeBy returns the name of the command that a function makes, if it makes one.
func (r *jsonReader) commandMadeBy(f *ast.FuncDecl) string {
	for node := range ast.Preorder(f.Body) {
		var use string
		if pair, ok := node.(*ast.KeyValueExpr); ok && types.ExprString(pair.Key) == "Use" {
			use = r.text(pair.Value)
		} else if call, ok := node.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "parentCommand" {
			use = r.text(call.Args[0])
		}
		if name, _, _ := strings.Cut(use, " "); name != "" {
			return name
		}
	}
	return ""
}

// prints reports whether a call is to a method of cli.output, or of a JSON encoder, that takes any record.
func (r *jsonReader) prints(call *ast.CallExpr) bool {
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || len(call.Args) == 0 || types.IsInterface(r.TypeOf(call.Args[0])) || r.Types[method.X].Type == nil {
		return false
	}
	receiver := r.TypeOf(method.X).String()
	return (receiver == "*"+r.Path()+".output" || receiver == "*encoding/json.Encoder") &&
		types.IsInterface(r.TypeOf(method).(*types.Signature).Params().At(0).Type())
}

func (r *jsonReader) record(prefix string, value ast.Expr) {
	if _, isMap := r.TypeOf(value).Underlying().(*types.Map); !isMap {
		r.fields(prefix, r.TypeOf(value))
	} else if literal, ok := value.(*ast.CompositeLit); ok {
		for _, element := range literal.Elts {
			pair := element.(*ast.KeyValueExpr)
			r.value(prefix+r.text(pair.Key), r.TypeOf(pair.Value), "")
		}
	} else if call, ok := value.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "outcome" {
		r.lines = append(r.lines, prefix+r.text(call.Args[0])+" string", prefix+"changed boolean")
	} else {
		r.t.Errorf("%scannot tell the fields of %s", prefix, types.ExprString(value))
	}
}

func (r *jsonReader) fields(prefix string, t types.Type) {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	record := t.Underlying().(*types.Struct)
	for i := range record.NumFields() {
		field := record.Field(i)
		switch name, options, _ := strings.Cut(reflect.StructTag(record.Tag(i)).Get("json"), ","); {
		case name == "" && field.Embedded():
			r.fields(prefix, field.Type())
		case name != "-" && field.Exported():
			r.value(prefix+cmp.Or(name, field.Name()), field.Type(), options)
		}
	}
}

func (r *jsonReader) value(name string, t types.Type, options string) {
	kind, raw := "object", t.String() == "encoding/json.RawMessage"
	switch t := t.Underlying().(type) {
	case *types.Basic:
		if kind = "number"; t.Info()&types.IsString != 0 {
			kind = "string"
		} else if t.Info()&types.IsBoolean != 0 {
			kind = "boolean"
		}
	case *types.Slice:
		if kind = "base64"; raw {
			kind = "any"
		} else if !types.Identical(t.Elem(), types.Typ[types.Byte]) {
			kind = "array"
			r.value(name+"[]", t.Elem(), "")
		}
	case *types.Map:
		r.value(name+".*", t.Elem(), "")
	default:
		r.fields(name+".", t)
	}
	r.lines = append(r.lines, strings.TrimSpace(name+" "+kind+" "+options))
}
