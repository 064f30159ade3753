package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// eachNumber visits the numbers that an interface holds within n, and puts in their place what visit returns.
func (n *node) eachNumber(visit func(number []byte) []byte) {
	for _, kid := range n.kids {
		kid.eachNumber(visit)
	}
	if n.form != dynamic {
		return
	}
	d := jsontext.NewDecoder(bytes.NewReader(n.text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var out []byte
	var done int64
	for token, err := d.ReadToken(); err == nil; token, err = d.ReadToken() {
		if token.Kind() == '0' {
			number, end := []byte(token.String()), d.InputOffset()
			out = append(append(out, n.text[done:end-int64(len(number))]...), visit(number)...)
			done = end
		}
	}
	n.text = append(out, n.text[done:]...)
}

// restoreDigits undoes the rounding of stored numbers that were read into an interface, and are being set again.
// This code would not have stored them, but a release that declares their type may have.
func restoreDigits(tree, stored *node) (err error) {
	spellings := map[float64][]string{}
	stored.eachNumber(func(number []byte) []byte {
		f, _ := strconv.ParseFloat(string(number), 64) // One that is out of range was never read.
		if len(spellings[f]) < 2 && !slices.Contains(spellings[f], string(number)) {
			spellings[f] = append(spellings[f], string(number))
		}
		return number
	})
	rounded := func(number string) bool { return rounds([]byte(number), rootOf[any]().shape) }
	tree.eachNumber(func(number []byte) []byte {
		f, _ := strconv.ParseFloat(string(number), 64) // The encoder has written it.
		if !slices.ContainsFunc(spellings[f], rounded) {
			return number
		}
		if len(spellings[f]) > 1 {
			err = fmt.Errorf("an interface rounds two stored numbers to %s; declare their type", number)
		}
		return []byte(spellings[f][0])
	})
	return err
}

// rounds reports whether a float would lose digits of a whole number, or the whole of a tiny one. A fraction is
// taken to mean the nearest float, and so is a whole number that is spelt as that float would be.
func rounds(number []byte, s *shape) bool {
	bits := 64
	if s.form == scalar && s.typ.Kind() == reflect.Float32 {
		bits = 32
	} else if s.form != dynamic && (s.form != scalar || s.typ.Kind() != reflect.Float64) {
		return false
	}
	text := string(number)
	f, err := strconv.ParseFloat(text, bits)
	if end := bytes.IndexAny(number, "eE"); end >= 0 {
		return f == 0 && bytes.ContainsAny(number[:end], "123456789")
	}
	return err == nil && !bytes.Contains(number, []byte(".")) &&
		text != strconv.FormatFloat(f, 'f', -1, bits) && text != strconv.FormatFloat(f, 'f', 0, bits)
}
