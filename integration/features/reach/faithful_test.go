package reach_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/rootmeta/rootmeta/internal/app/proxy"
)

// TestMain fixes the seed. -rapid.seed on the command line chooses another.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// A stage tells the owners what to answer, and keeps what they were sent.
type stage[Script any] struct {
	mu     sync.Mutex
	script Script
	got    []string
}

func (s *stage[Script]) cue() Script {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.script
}

func (s *stage[Script]) note(facts ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got = append(s.got, fmt.Sprintln(facts...))
}

// compare fails unless a request has the same effects at both addresses.
func (s *stage[Script]) compare(t *rapid.T, script Script, owner, proxy string, send func(address string) []any) {
	var seen [2][]string
	for i, address := range []string{owner, proxy} {
		s.mu.Lock()
		s.script, s.got = script, nil
		s.mu.Unlock()
		s.note(send(address)...)
		s.mu.Lock()
		seen[i] = s.got
		s.mu.Unlock()
	}
	if len(seen[0]) != 2 || !reflect.DeepEqual(seen[0], seen[1]) {
		t.Fatalf("straight:\n%s\nthrough the proxy:\n%s", seen[0], seen[1])
	}
}

func digest(body []byte) string { return fmt.Sprintf("%d:%.4x", len(body), sha256.Sum256(body)) }

func joined(parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 5), func(s []string) string { return strings.Join(s, "") })
}

func fields(names ...string) *rapid.Generator[map[string][]string] {
	return rapid.MapOfN(rapid.SampledFrom(names), rapid.SliceOfN(rapid.StringMatching(`[!-~]([ -~]{0,8}[!-~])?`), 1, 2), 0, 3)
}

var bodies = rapid.Map(rapid.SampledFrom([]int{0, 1, 300, 5000, 200_000}), func(n int) []byte { return bytes.Repeat([]byte("<html>\xff"), n) })

type httpScript struct {
	status          int
	header, trailer http.Header
	body            []byte
	hints, flush    bool
}

func serveHTTP(handler http.HandlerFunc) func(*member, net.Listener) func() {
	return func(_ *member, listener net.Listener) func() {
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: handler, Protocols: &http.Protocols{}}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = server.Serve(listener) }()
		return func() { _ = server.Close() }
	}
}

// endToEnd leaves out how a message is framed, and the three headers in which the proxy says where it came from.
func endToEnd(header http.Header) http.Header {
	header = header.Clone()
	for _, name := range []string{"Content-Length", "Trailer", "Expect", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		header.Del(name)
	}
	return header
}

func TestTheProxyChangesNothingOverHTTP(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			var s stage[httpScript]
			f := startFleet(t, serveHTTP(func(w http.ResponseWriter, r *http.Request) {
				body, err := io.ReadAll(r.Body)
				s.note(r.Method, r.Host, r.RequestURI, endToEnd(r.Header), digest(body), err, r.Trailer)
				script := s.cue()
				if script.hints {
					w.WriteHeader(http.StatusEarlyHints)
				}
				w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
				maps.Copy(w.Header(), script.header)
				for name := range script.trailer {
					w.Header().Add("Trailer", name)
				}
				if w.WriteHeader(script.status); script.flush {
					_ = http.NewResponseController(w).Flush()
				}
				_, _ = w.Write(script.body)
				maps.Copy(w.Header(), script.trailer)
			}))
			transport := &http.Transport{Protocols: &http.Protocols{}, DisableCompression: true, ExpectContinueTimeout: time.Minute}
			transport.Protocols.SetHTTP1(!http2)
			transport.Protocols.SetUnencryptedHTTP2(http2)
			defer transport.CloseIdleConnections()
			owner, through := f.owner("k").name, f.proxy(proxy.Config{KeyParam: "key"})
			rapid.Check(t, func(t *rapid.T) {
				method := rapid.SampledFrom([]string{"POST", "PUT", "GET", "DELETE", "PURGE"}).Draw(t, "method")
				path := "/p" + joined("/", "a", "%2F", "%2f", "|", "..", ";", "é", "%20", "{", "+").Draw(t, "path")
				query := "key=k&" + joined("a", "=", "&", ";", "%zz", "%41", "+", "?", "|").Draw(t, "query")
				header := fields("Accept-Encoding", "Authorization", "Content-Type", "Idempotency-Key", "Range", "X-Own").Draw(t, "header")
				body, chunked := bodies.Draw(t, "body"), rapid.Bool().Draw(t, "chunked")
				var trailer http.Header
				if len(body) > 0 && rapid.Bool().Draw(t, "expect") {
					header["Expect"] = []string{"100-continue"}
				}
				if len(body) > 0 && (chunked || http2) {
					trailer = fields("X-Sum", "X-Own").Draw(t, "trailer")
				}
				script := httpScript{
					status: rapid.SampledFrom([]int{200, 503, 201, 302, 404, 429, 500, 502, 504}).Draw(t, "status"),
					header: fields("Content-Type", "Content-Encoding", "Date", "Location", "Set-Cookie", "X-Own").Draw(t, "answer's header"),
					body:   bodies.Draw(t, "answer"), trailer: fields("X-Sum", "X-Own").Draw(t, "answer's trailer"),
					hints: rapid.Bool().Draw(t, "hints"), flush: rapid.Bool().Draw(t, "flush"),
				}
				s.compare(t, script, owner, through, func(address string) []any {
					var interim []int
					ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(code int, _ textproto.MIMEHeader) error {
						interim = append(interim, code)
						return nil
					}})
					r, err := http.NewRequestWithContext(ctx, method, "http://"+address, bytes.NewReader(body))
					if err != nil {
						t.Fatal(err)
					}
					r.Host, r.URL.Opaque, r.URL.RawQuery, r.Header, r.Trailer = "rooms.example", path, query, header, trailer
					if chunked && len(body) > 0 {
						r.ContentLength = -1
					}
					answer, err := transport.RoundTrip(r)
					if err != nil {
						t.Fatal(err)
					}
					defer answer.Body.Close()
					text, err := io.ReadAll(answer.Body)
					return []any{interim, answer.StatusCode, endToEnd(answer.Header), digest(text), err, answer.Trailer}
				})
			})
		})
	}
}

type grpcScript struct {
	header, trailer metadata.MD
	messages        [][]byte
	status          *status.Status
}

func TestTheProxyChangesNothingOverGRPC(t *testing.T) {
	var s stage[grpcScript]
	receive := func(next func(any) error) (digests []string, end error) {
		for {
			var m wrapperspb.BytesValue
			if err := next(&m); err != nil {
				return digests, err
			}
			digests = append(digests, digest(m.GetValue()))
		}
	}
	f := startFleet(t, func(_ *member, listener net.Listener) func() {
		server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			sent, _ := metadata.FromIncomingContext(stream.Context())
			maps.DeleteFunc(sent, func(name string, _ []string) bool {
				return name == ":authority" || strings.HasPrefix(name, "x-forwarded-")
			})
			messages, end := receive(stream.RecvMsg)
			s.note(method, sent, messages, end)
			script := s.cue()
			err := stream.SetHeader(script.header)
			for _, message := range script.messages {
				err = errors.Join(err, stream.SendMsg(wrapperspb.Bytes(message)))
			}
			if stream.SetTrailer(script.trailer); err != nil {
				return err
			}
			return script.status.Err()
		}))
		go func() { _ = server.Serve(listener) }()
		return server.Stop
	})
	owner, through := f.owner("k").name, f.proxy(proxy.Config{KeyHeader: "room"})
	conns := map[string]*grpc.ClientConn{owner: plain(t, owner), through: plain(t, through)}
	rapid.Check(t, func(t *rapid.T) {
		some, messages := fields("own", "own-bin", "other"), rapid.SliceOfN(bodies, 0, 2)
		sent, requests := metadata.Join(some.Draw(t, "metadata"), metadata.Pairs("room", "k")), messages.Draw(t, "requests")
		code := rapid.SampledFrom([]codes.Code{codes.OK, codes.Unavailable, codes.FailedPrecondition, codes.Unknown}).Draw(t, "code")
		script := grpcScript{some.Draw(t, "header"), some.Draw(t, "trailer"), messages.Draw(t, "replies"), status.New(code, joined("a", "é", "%", "\n").Draw(t, "why"))}
		s.compare(t, script, owner, through, func(address string) []any {
			ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(t.Context(), sent))
			defer cancel()
			stream, err := conns[address].NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/any.Service/Method")
			if err != nil {
				t.Fatal(err)
			}
			for _, request := range requests {
				err = errors.Join(err, stream.SendMsg(wrapperspb.Bytes(request)))
			}
			err = errors.Join(err, stream.CloseSend())
			replies, end := receive(stream.RecvMsg)
			header, headerErr := stream.Header()
			return []any{err, header, headerErr, replies, end, stream.Trailer()}
		})
	})
}

func TestTheProxyTreatsForwardingHeadersAlike(t *testing.T) {
	names := []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port", "X-Real-Ip", "X_forwarded_for"}
	f := startFleet(t, serveHTTP(func(w http.ResponseWriter, r *http.Request) {
		for _, name := range names {
			_, _ = fmt.Fprint(w, r.Header[name])
		}
	}))
	for trust, want := range map[bool]string{false: "[][127.0.0.1][rooms.example][http][][][]", true: "[x][x, 127.0.0.1][x][x][x][x][x]"} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+f.proxy(proxy.Config{KeyParam: "key", TrustForwarded: trust})+"/?key=k", nil)
		must(t, err)
		r.Host, r.Close = "rooms.example", true
		for _, name := range names {
			r.Header.Set(name, "x")
		}
		answer, err := http.DefaultTransport.RoundTrip(r)
		must(t, err)
		got, err := io.ReadAll(answer.Body)
		if must(t, errors.Join(err, answer.Body.Close())); string(got) != want {
			t.Errorf("with trust %t, the owner got %s", trust, got)
		}
	}
}

func TestOnlyTheOwnerAsksForABody(t *testing.T) {
	f := startFleet(t, serveHTTP(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	conn, err := net.Dial("tcp", f.proxy(proxy.Config{KeyParam: "key"}))
	must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "PUT /?key=k HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n")
	must(t, err)
	first := make([]byte, len("HTTP/1.1 403"))
	if _, err := io.ReadFull(conn, first); string(first) != "HTTP/1.1 403" {
		t.Errorf("%q, %v", first, err)
	}
}
