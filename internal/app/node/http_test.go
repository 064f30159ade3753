package node

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestTheAPIOfAStartingNodeRefusesInJSON(t *testing.T) {
	w := httptest.NewRecorder()
	new(Node).serveAPI(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/row?table=t&key=k", nil))
	var reply map[string]string
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil || w.Code != http.StatusServiceUnavailable || reply["error"] != "unavailable" {
		t.Errorf("got %d %q: %v", w.Code, w.Body, err)
	}
}
