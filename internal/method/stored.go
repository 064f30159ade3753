package method

// This file works on an object's rows outside a call, in the form in which a scan or a savepoint gives them.

import (
	"bytes"
	"slices"

	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// DecodeRow is [Decode] for a row as it is sent.
func DecodeRow(row *wire.Row) (Posted, error) {
	value, err := storedValue(row)
	if err != nil {
		return Posted{}, err
	}
	return Decode(string(row.GetKey()), value)
}

// Columns undoes [DecodeRow].
func (p Posted) Columns() []*wire.Column { return storedColumns(encode(p.Due, p.Message).Value) }

func storedColumns(value string) []*wire.Column {
	return []*wire.Column{{Name: objectrow.Column, Value: []byte(value)}}
}

func storedValue(row *wire.Row) (string, error) {
	if columns := row.GetColumns(); len(columns) == 1 && columns[0].GetName() == objectrow.Column {
		return string(columns[0].GetValue()), nil
	}
	return "", region.Errorf(region.ErrDamaged, "row %.64s is not one of an object", region.Escape(string(row.GetKey())))
}

// HoldRows is [holdRow] for some rows, which it leaves as they are. It returns the rows to restore, in order of key, and
// how many messages it has made into failed ones.
func HoldRows(rows []*wire.Row, from, to string) (restored []*wire.Row, held uint64, _ error) {
	for _, row := range rows {
		value, err := storedValue(row)
		if err != nil {
			return nil, 0, err
		}
		key, value, err := holdRow(string(row.GetKey()), value, from, to)
		if err != nil {
			return nil, 0, err
		} else if key == "" {
			continue
		}
		if key != string(row.GetKey()) {
			held++
		}
		restored = append(restored, &wire.Row{Key: []byte(key), Version: row.GetVersion(), Columns: storedColumns(value)})
	}
	slices.SortFunc(restored, func(a, b *wire.Row) int { return bytes.Compare(a.GetKey(), b.GetKey()) })
	return restored, held, nil
}
