package meta_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

// hexKey is a key that JSON holds in hex.
type hexKey string

func (k *hexKey) UnmarshalText(text []byte) error {
	key, err := hex.DecodeString(string(text))
	*k = hexKey(key)
	return err
}

// TestValuesFromHBaseHold checks a few values always, and a larger file of them where it is at hand.
func TestValuesFromHBaseHold(t *testing.T) {
	checkHBaseValues(t, []byte(`{
		"region_names": [{"table": "TEST50M", "id": 1377499990496, "full_name": "TEST50M,,1377499990496.a67eb9c3a733c8a23c53b4fe4e4f1fb0."}],
		"name_order": [{"ascending": ["table,foo,123456789", "table,foo,1234567890"]}],
		"escaping": [{"hex": "0080ff", "text": "\\x00\\x80\\xFF"}],
		"table_names": [{"name": "ns:mytable", "legal": true}]}`))
	switch data, err := os.ReadFile("../../shared/data/hbase-values.json"); {
	case errors.Is(err, fs.ErrNotExist):
		t.Log("the larger file is absent")
	case err != nil:
		t.Fatal(err)
	default:
		checkHBaseValues(t, data)
	}
}

func checkHBaseValues(t *testing.T, data []byte) {
	t.Helper()
	var values struct {
		Regions []struct {
			Table string
			Start hexKey `json:"start_key_hex"`
			ID    uint64
			Name  string `json:"full_name"`
		} `json:"region_names"`
		Orders   []struct{ Ascending []string } `json:"name_order"`
		Escaping []struct {
			Key  hexKey `json:"hex"`
			Text string
		}
		Tables []struct {
			Name  string
			Legal bool
		} `json:"table_names"`
	}
	if err := json.Unmarshal(data, &values); err != nil || min(len(values.Regions), len(values.Orders), len(values.Escaping), len(values.Tables)) == 0 {
		t.Fatalf("some values are missing: %v", err)
	}
	for _, v := range values.Regions {
		if got := (region.Region{Table: v.Table, Range: region.Range{Start: string(v.Start)}, ID: v.ID}).Name(); got != v.Name {
			t.Errorf("got the name %s, want %s", got, v.Name)
		}
	}
	for _, v := range values.Orders {
		wantAscending(t, v.Ascending...)
	}
	for _, v := range values.Escaping {
		if got, err := region.Unescape(v.Text); err != nil || got != string(v.Key) {
			t.Errorf("Unescape(%s) = %q, %v", v.Text, got, err)
		}
		// Unlike HBase, rootmeta leaves printable UTF-8 alone. One more byte makes any key binary.
		if got := region.Escape(string(v.Key) + "\x00"); got != v.Text+`\x00` {
			t.Errorf("got %s, want %s", got, v.Text+`\x00`)
		}
	}
	for _, v := range values.Tables {
		if err := region.CheckTable(v.Name); (err == nil) != v.Legal {
			t.Errorf("CheckTable(%q) = %v", v.Name, err)
		}
	}
}
