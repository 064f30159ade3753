package access

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/rootmeta/rootmeta/internal/app/autoshard"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/catalog"
	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// methods asks a server what it has registered.
func (c *secured) methods(address string) (methods []protoreflect.MethodDescriptor) {
	stream, err := reflection.NewServerReflectionClient(c.conn(address, secret)).ServerReflectionInfo(c.ctx)
	must(c.t, err)
	must(c.t, stream.Send(&reflection.ServerReflectionRequest{MessageRequest: &reflection.ServerReflectionRequest_ListServices{}}))
	reply, err := stream.Recv()
	must(c.t, err)
	for _, service := range reply.GetListServicesResponse().GetService() {
		if path.Dir(autoshard.Method) == "/"+service.GetName() {
			continue // Its descriptor is gRPC's, and it has a test of its own.
		}
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		must(c.t, err)
		list := found.(protoreflect.ServiceDescriptor).Methods()
		for i := range list.Len() {
			methods = append(methods, list.Get(i))
		}
	}
	return methods
}

func fullName(m protoreflect.MethodDescriptor) string {
	return "/" + string(m.Parent().FullName()) + "/" + string(m.Name())
}

// refusal makes an empty call, and returns why it was denied, if it was.
func (c *secured) refusal(conn grpc.ClientConnInterface, m protoreflect.MethodDescriptor) string {
	stream, err := conn.NewStream(c.ctx, &grpc.StreamDesc{ServerStreams: m.IsStreamingServer(), ClientStreams: m.IsStreamingClient()}, fullName(m))
	must(c.t, err)
	_ = stream.SendMsg(dynamicpb.NewMessage(m.Input())) // RecvMsg has the outcome.
	_ = stream.CloseSend()
	if s := status.Convert(stream.RecvMsg(dynamicpb.NewMessage(m.Output()))); s.Code() == codes.PermissionDenied {
		return s.Message()
	}
	return ""
}

func (c *secured) httpStatus(method, path string, authorize func(*http.Request)) int {
	request, err := http.NewRequestWithContext(c.ctx, method, "https://"+c.HTTPAddress()+path, nil)
	must(c.t, err)
	authorize(request)
	reply, err := (&http.Transport{TLSClientConfig: c.authority.trusted(), DisableKeepAlives: true}).RoundTrip(request)
	must(c.t, err)
	must(c.t, reply.Body.Close())
	if reply.StatusCode == http.StatusUnauthorized && !strings.HasPrefix(reply.Header.Get("WWW-Authenticate"), "Basic") {
		c.t.Errorf("%s does not ask a browser for a password", path)
	}
	return reply.StatusCode
}

func asBearer(token string) func(*http.Request) {
	return func(r *http.Request) {
		if token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
	}
}

func TestNothingButTheProbesAnswersWithoutCredentials(t *testing.T) {
	c := start(t)
	_, powerless := c.user("nobody")
	strangers := map[string]string{"no token": "", "a wrong secret": secret + "!", "a user's wrong token": catalog.NewToken("nobody")}

	// Any user may find the nodes, and learn the protocol. An empty Lookup asks nothing.
	forAnyUser := []protoreflect.Name{"Cluster", "ServerReflectionInfo", "Lookup"}
	services := map[protoreflect.Name]bool{}
	for _, address := range c.Addresses() {
		conns := map[string]grpc.ClientConnInterface{}
		for _, token := range []string{strangers["no token"], strangers["a wrong secret"], strangers["a user's wrong token"], powerless, secret} {
			conns[token] = c.conn(address, token)
		}
		for _, m := range c.methods(address) {
			services[m.Parent().Name()] = true
			for who, token := range strangers {
				if denied := c.refusal(conns[token], m) != ""; denied == (fullName(m) == health.Health_Check_FullMethodName) {
					t.Errorf("%s with %s: denied is %v", fullName(m), who, denied)
				}
			}
			if why := c.refusal(conns[secret], m); why != "" {
				t.Errorf("%s is denied to the cluster's secret: %s", fullName(m), why)
			}
			open := m.Parent().Name() == "Health" || slices.Contains(forAnyUser, m.Name())
			if denied := c.refusal(conns[powerless], m) != ""; denied == open {
				t.Errorf("%s for a user with no grants: denied is %v", fullName(m), denied)
			}
		}
	}
	for _, service := range []protoreflect.Name{"Admin", "Bulk", "Membership", "Gateway", "Rows", "Index", "Health", "ServerReflection"} {
		if !services[service] {
			t.Errorf("the walk missed service %s", service)
		}
	}

	// The gate is in front of the router, so a route that does not exist stands for any yet to come.
	for _, path := range []string{"/", "/metrics", "/api/check", "/assets/page.js", "/debug/pprof/", "/debug/pprof/heap", "/no/such/route", "/healthz/x"} {
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost} {
			for who, token := range strangers {
				if got := c.httpStatus(method, path, asBearer(token)); got != http.StatusUnauthorized {
					t.Errorf("%s %s with %s: status %d", method, path, who, got)
				}
			}
		}
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		if got := c.httpStatus(http.MethodGet, path, asBearer("")); got != http.StatusOK {
			t.Errorf("%s: status %d", path, got)
		}
	}
}

func TestThePageNeedsTheWholeCluster(t *testing.T) {
	c := start(t)
	_, local := c.user("local", "admin default:*")
	_, reader := c.user("reader", "read *")
	_, monitor := c.user("monitor", "monitor *")
	for _, test := range []struct {
		path, token string
		want        int
	}{
		{"/metrics", local, http.StatusForbidden},
		{"/metrics", monitor, http.StatusOK},
		{"/metrics", reader, http.StatusOK},
		{"/", monitor, http.StatusForbidden},
		{"/debug/pprof/", reader, http.StatusForbidden},
		{"/debug/pprof/", secret, http.StatusOK},
	} {
		for _, authorize := range []func(*http.Request){asBearer(test.token), func(r *http.Request) { r.SetBasicAuth("me", test.token) }} {
			if got := c.httpStatus(http.MethodGet, test.path, authorize); got != test.want {
				t.Errorf("%s: status %d, want %d", test.path, got, test.want)
			}
		}
	}
}

func TestACertificateMustSuitTheAdvertisedHost(t *testing.T) {
	config := newSite(t).config()
	config.Data, config.Advertise = t.TempDir(), "localhost"
	err := errOf(node.StartStandalone(bounded(t), config))
	if wantKind(t, "start", err, region.ErrInvalid); err != nil && !strings.Contains(err.Error(), "advertised host localhost") {
		t.Errorf("the error does not name the host: %v", err)
	}
}

func TestAMessagePastTheLimitIsRefusedByName(t *testing.T) {
	c := start(t)
	request := &wire.LocateRequest{Keys: [][]byte{make([]byte, rpc.MaxMessageBytes)}}
	_, err := wire.NewGatewayClient(c.conn(c.Address(), secret)).Locate(c.ctx, request, grpc.MaxCallSendMsgSize(2*rpc.MaxMessageBytes))
	if wantKind(t, "locate", err, region.ErrInvalid); err != nil && !strings.Contains(err.Error(), "32 MiB") {
		t.Errorf("the error does not name the limit: %v", err)
	}
}

func TestAutoshardingShowsOnlyATableThatMayBeRead(t *testing.T) {
	c := start(t)
	c.table("t")
	_, reader := c.user("reader", "read t")
	_, monitor := c.user("monitor", "monitor *")
	for token, want := range map[string]codes.Code{"": codes.PermissionDenied, monitor: codes.PermissionDenied, reader: codes.OK, secret: codes.OK} {
		stream, err := c.conn(c.Address(), token).NewStream(c.ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, autoshard.Method)
		must(t, err)
		request := &wire.ShardingRequest{}
		must(t, prototext.Unmarshal([]byte(`subscription {target: "t"}`), request))
		_ = stream.SendMsg(request) // RecvMsg has the outcome.
		if err := stream.RecvMsg(&wire.ShardingResponse{}); status.Code(err) != want {
			t.Errorf("with the token %q: %v, want %v", token, err, want)
		}
	}
}

func TestAProbeOfAnUnknownServiceIsNotFound(t *testing.T) {
	c := start(t)
	for service, want := range map[string]codes.Code{"": codes.OK, "rootmeta.v1.Gateway": codes.OK, "typo": codes.NotFound} {
		conn, err := grpc.NewClient(c.Address(), grpc.WithTransportCredentials(credentials.NewTLS(c.authority.trusted())), grpc.WithNoProxy())
		must(t, err)
		defer conn.Close()
		if _, err := health.NewHealthClient(conn).Check(c.ctx, &health.HealthCheckRequest{Service: service}); status.Code(err) != want {
			t.Errorf("service %q: %v, want %v", service, err, want)
		}
	}
}
