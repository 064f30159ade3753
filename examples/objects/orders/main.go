// Orders charges each order at a payment provider, however long that is down, and gives up after three days.
//
//	go run . standalone
//	rootmeta call order o1 place '{"charge_url": "http://127.0.0.1:8080/charge"}'
//	rootmeta call order o1 state
//
// The server posts to whatever URL a caller names. A real shop would take its provider's from its own settings.
package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/rootmeta/rootmeta/object"
	"github.com/rootmeta/rootmeta/region"
	"github.com/rootmeta/rootmeta/server"
)

const patience = 72 * time.Hour

// An Order says where to charge.
type Order struct {
	ChargeURL string `json:"charge_url"`
}

// A Status is how far an order has come.
type Status string

// An order is placed, and then paid or expired.
const (
	Placed  Status = "placed"
	Paid    Status = "paid"
	Expired Status = "expired"
)

var (
	Place   = object.NewMethod[Order, Status]("order", "place")
	State   = object.NewQuery[struct{}, Status]("order", "state")
	Charge  = object.NewTask[Order, struct{}]("order", "charge")
	Charged = object.NewMethod[object.Result[Order, struct{}], struct{}]("order", "charged")
	Expire  = object.NewMethod[struct{}, struct{}]("order", "expire")

	ErrURL     = &object.Error{Code: "bad_url", Message: "charge_url must be an http or https URL"}
	ErrPlaced  = &object.Error{Code: "placed", Message: "the order has already been placed", Kind: region.ErrExists}
	ErrNoOrder = &object.Error{Code: "no_order", Message: "there is no such order", Kind: region.ErrNoRow}
)

func status(o *object.Object) object.Entry[Status] { return object.Value[Status](o, "status") }

func place(_ context.Context, o *object.Object, order Order) (Status, error) {
	if u, err := url.Parse(order.ChargeURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", ErrURL
	}
	if status(o).Get() != "" {
		return "", ErrPlaced
	}
	status(o).Set(Placed)
	Charge.Start(o, order, object.Named("charge"), object.Then(Charged))
	Expire.Send(o, o.Key(), struct{}{}, object.Named("expiry"), object.After(patience))
	return Placed, nil
}

// charge is run until it succeeds, and perhaps again after that. The provider knows a repeat by its key.
func charge(ctx context.Context, run object.Run, order Order) (struct{}, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, order.ChargeURL, nil)
	if err != nil {
		return struct{}{}, err
	}
	request.Header.Set("Idempotency-Key", run.ID)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return struct{}{}, err
	}
	_ = response.Body.Close() // Only the status matters.
	if response.StatusCode/100 != 2 {
		return struct{}{}, fmt.Errorf("the provider answered %s", response.Status)
	}
	return struct{}{}, nil
}

func charged(_ context.Context, o *object.Object, result object.Result[Order, struct{}]) (struct{}, error) {
	status(o).Set(Paid)
	o.Cancel("expiry")
	return struct{}{}, result.Err // An error undoes both.
}

// expire stops the charging. A request that is under way may still go through, so a real shop would also void it.
func expire(_ context.Context, o *object.Object, _ struct{}) (struct{}, error) {
	if status(o).Get() == Placed {
		status(o).Set(Expired)
		o.Cancel("charge")
	}
	return struct{}{}, nil
}

func state(_ context.Context, o *object.Object, _ struct{}) (Status, error) {
	s, found := status(o).Lookup()
	if !found {
		return "", ErrNoOrder
	}
	return s, nil
}

var handlers = []object.Handler{
	Place.Handle(place), State.Handle(state), Charge.Handle(charge), Charged.Handle(charged), Expire.Handle(expire),
}

func main() { server.Main(handlers...) }
