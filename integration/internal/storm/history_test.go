package storm

import "testing"

func TestHistoryRejectsWhatNoOrderExplains(t *testing.T) {
	write := operation{verb: put, key: "k", value: "a"}
	for name, c := range map[string]struct {
		operations []operation
		sound      bool
	}{
		"a read of the last write":       {[]operation{write, {verb: get, key: "k", value: "a"}}, true},
		"a lost write":                   {[]operation{write, {verb: get, key: "k"}}, false},
		"a put refused by its own retry": {[]operation{{verb: putIfAbsent, key: "k", value: "a", refused: true}}, false},
		"a delete applied twice":         {[]operation{write, {verb: remove, key: "k", refused: true}}, false},
		"a condition that was ignored":   {[]operation{write, {verb: putIfAbsent, key: "k", value: "b"}}, false},
	} {
		var h History
		for _, op := range c.operations {
			h.record(h.clock.Add(1), op)
		}
		if err := h.Verify(); (err == nil) != c.sound {
			t.Errorf("%s: Verify returned %v", name, err)
		}
	}
}
