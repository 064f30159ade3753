package otlp

import (
	"errors"
	"testing"
)

// An exporter that is given such an endpoint would send to its default address.
func TestAnEndpointThatIsNoURLIsRefused(t *testing.T) {
	for _, name := range []string{"SDK_DISABLED", "TRACES_EXPORTER", "EXPORTER_OTLP_PROTOCOL", "EXPORTER_OTLP_TRACES_PROTOCOL"} {
		t.Setenv("OTEL_"+name, "")
	}
	for _, endpoint := range []string{"collector:4317", "10.0.0.1:4317", "http://", "http://a b", "/v1/traces"} {
		t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint)
		if protocol, err := chosenProtocol(); protocol != "" || !errors.Is(err, errBadEndpoint) {
			t.Errorf("%q gives %q, %v", endpoint, protocol, err)
		}
	}
}
