package storm

import "testing"

func TestHistoryRejectsWhatNoOrderExplains(t *testing.T) {
	write := operation{verb: put, key: "k", value: "a"}
	doubtful := operation{verb: put, key: "k", value: "b", unknown: true}
	for name, c := range map[string]struct {
		operations []operation
		sound      bool
	}{
		"a read of the last write":       {[]operation{write, {verb: get, key: "k", value: "a"}}, true},
		"a lost write":                   {[]operation{write, {verb: get, key: "k"}}, false},
		"a put refused by its own retry": {[]operation{{verb: putIfAbsent, key: "k", value: "a", refused: true}}, false},
		"a delete applied twice":         {[]operation{write, {verb: remove, key: "k", refused: true}}, false},
		"a condition that was ignored":   {[]operation{write, {verb: putIfAbsent, key: "k", value: "b"}}, false},
		"an unknown write, seen late":    {[]operation{doubtful, {verb: get, key: "k"}, {verb: get, key: "k", value: "b"}}, true},
		"an unknown write, seen twice":   {[]operation{doubtful, {verb: get, key: "k", value: "b"}, write, {verb: get, key: "k", value: "b"}}, false},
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

func TestHistoryGoesOnFromWhatItForgets(t *testing.T) {
	for value, sound := range map[string]bool{"last": true, "unknown": true, "first": false, "": false} {
		var h History
		for _, op := range []operation{{verb: put, value: "first"}, {verb: put, value: "unknown", unknown: true}, {verb: put, value: "last"}, {verb: get, value: "last"}} {
			h.record(h.clock.Add(1), op)
		}
		h.Forget()
		h.record(h.clock.Add(1), operation{verb: get, value: value})
		if err := h.Verify(); (err == nil) != sound || h.Len() != 5 {
			t.Errorf("a read of %q: Verify returned %v, after %d operations", value, err, h.Len())
		}
	}
}
