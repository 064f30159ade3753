package region_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/rootmeta/rootmeta/region"
)

func TestKindsSurviveHTTP(t *testing.T) {
	for _, kind := range []error{
		nil, region.ErrNoRow, region.ErrNoTable, region.ErrExists, region.ErrConflict, region.ErrStaleRoute,
		region.ErrUnknownOutcome, region.ErrInvalid, region.ErrDenied,
	} {
		if got := region.HTTPError(region.HTTPStatus(kind), "why"); !errors.Is(got, kind) {
			t.Errorf("%v came back as %#v", kind, got)
		}
	}
}

func TestA503PromisesNothing(t *testing.T) {
	if err := region.HTTPError(503, "too slow"); !errors.Is(err, region.ErrUnknownOutcome) || errors.Is(err, region.ErrUnavailable) {
		t.Errorf("503 became %#v", err)
	}
}

func TestAnUnlistedHTTPStatusHasNoKind(t *testing.T) {
	for _, status := range []int{302, region.HTTPStatus(errors.New("other")), 502} {
		err := region.HTTPError(status, "")
		if _, kinded := errors.AsType[*region.Error](err); err == nil || kinded {
			t.Errorf("status %d became %#v", status, err)
		}
	}
}

func ExampleHTTPStatus() {
	status := region.HTTPStatus(region.Errorf(region.ErrStaleRoute, "not mine")) // On the server.
	err := region.HTTPError(status, "not mine")                                  // In the client.
	fmt.Println(status, errors.Is(err, region.ErrStaleRoute))
	// Output: 421 true
}
