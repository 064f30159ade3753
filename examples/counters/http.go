package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/regionserver"
)

const (
	// attemptTimeout gives up on a frozen owner, so that Do can look for the next.
	attemptTimeout = 2 * time.Second
	mostReplyBytes = 4 << 10
)

// newMux answers /count for any key, by passing the request to /owned on the key's owner.
func newMux(routes *client.Table, server *regionserver.Server, c *counters) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("/count", respond(func(r *http.Request) (reply string, err error) {
		err = routes.Do(r.Context(), r.FormValue("key"), func(ctx context.Context, route region.Route) (err error) {
			reply, err = call(ctx, r.Method, "http://"+route.Endpoint+"/owned?"+r.Form.Encode())
			return err
		})
		return reply, err
	}))
	mux.HandleFunc("/owned", respond(func(r *http.Request) (reply string, err error) {
		key, caller, seq := r.FormValue("key"), r.FormValue("caller"), number(r.FormValue("seq"))
		if r.Method == http.MethodGet {
			seq = 0
		} else if r.Method != http.MethodPost || caller == "" || seq == 0 {
			return "", region.Errorf(region.ErrInvalid, "GET with a key, or POST with a key, a caller and a seq above 0")
		}
		err = server.Serve(r.Context(), table, key, func(ctx context.Context, route region.Route) error {
			count, err := c.add(ctx, route.Epoch, key, caller, seq)
			reply = text(count)
			return err
		})
		return reply, err
	}))
	return mux
}

func respond(handle func(*http.Request) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if reply, err := handle(r); err != nil {
			http.Error(w, err.Error(), region.HTTPStatus(err))
		} else {
			fmt.Fprintln(w, reply)
		}
	}
}

// call makes one attempt. Do repeats it after ErrUnavailable, which this gives also when the outcome
// is unknown. That is right only because a repeated increment is not counted again.
func call(ctx context.Context, method, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", region.Errorf(region.ErrUnavailable, "%v", err)
	}
	defer response.Body.Close()
	body, cut := io.ReadAll(io.LimitReader(response.Body, mostReplyBytes))
	reply := strings.TrimSpace(string(body))
	if err = region.HTTPError(response.StatusCode, reply); cut != nil || errors.Is(err, region.ErrUnknownOutcome) {
		return "", region.Errorf(region.ErrUnavailable, "%v", errors.Join(err, cut))
	}
	return reply, err
}
