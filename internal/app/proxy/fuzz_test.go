package proxy

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/iotest"

	"github.com/rootmeta/rootmeta/internal/app/admit"
	"github.com/rootmeta/rootmeta/internal/session"
)

func FuzzAKeyComesBackAndOnlyARefusalIsRepeated(f *testing.F) {
	f.Add("a b+\xff", "CA4SAXg", 200)
	f.Add("", "", 421)
	f.Add("", "", 503)
	f.Fuzz(func(t *testing.T, key, details string, status int) {
		r := &http.Request{URL: &url.URL{RawQuery: "x=;&k=" + url.QueryEscape(key)}, Header: http.Header{"K-Bin": {base64.StdEncoding.EncodeToString([]byte(key))}}}
		for _, config := range []Config{{KeyParam: "k"}, {KeyHeader: "k-bin"}} {
			if got, err := (&router{Config: config}).keyOf(r); got != key || err != nil {
				t.Errorf("%+v gives %q, %v", config, got, err)
			}
		}
		err := refusalIn(&http.Response{StatusCode: status, Header: http.Header{detailsHeader: {details}}, Body: io.NopCloser(bytes.NewBufferString(key))})
		refused := status == http.StatusMisdirectedRequest
		if err != nil && !session.Transient(err) || refused && err == nil || !refused && details == "" && err != nil {
			t.Errorf("status %d gives %v", status, err)
		}
	})
}

func FuzzABodyIsReadWholeAgainOrIsKnownToBeLost(f *testing.F) {
	f.Add([]byte("a short body"), []byte{3, 0, 7}, uint16(1000), true)
	f.Add([]byte("one that is too long to hold"), []byte{9}, uint16(100), false)
	f.Fuzz(func(t *testing.T, body, attempts []byte, roomBytes uint16, sized bool) {
		r, room := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", iotest.OneByteReader(bytes.NewReader(body))), admit.NewQuota("proxy", int(roomBytes), 1, "bytes")
		if sized {
			r.ContentLength = int64(len(body))
		}
		_, r = newExchange(httptest.NewRecorder(), r)
		held, err := holdBody(r, room)
		if err != nil {
			t.Fatal(err)
		}
		whole := true
		for i := 0; i <= len(attempts) && whole; i++ {
			n := len(body) + 1
			if i < len(attempts) {
				n = int(attempts[i])
			}
			var out http.Request
			held.open(&out)
			if got, err := io.ReadAll(io.LimitReader(out.Body, int64(n))); err != nil || !bytes.Equal(got, body[:min(n, len(body))]) {
				t.Fatalf("attempt %d read %q, %v", i, got, err)
			}
			whole = held.rewind()
		}
		if held.letGo(); room.Used() != 0 {
			t.Error("room is still taken")
		}
	})
}
