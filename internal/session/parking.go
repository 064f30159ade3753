package session

import (
	"context"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
)

// Parkings returns the methods of an object that are parked.
func (t *Table) Parkings(ctx context.Context, key string) ([]*wire.MendResponse_Parking, error) {
	return t.askOfParkings(ctx, key, &wire.MendRequest{Action: &wire.MendRequest_Show{Show: &wire.MendRequest_Whole{}}})
}

// Resume ends the parkings of an object, and returns them.
func (t *Table) Resume(ctx context.Context, key string) ([]*wire.MendResponse_Parking, error) {
	request := &wire.MendRequest{RequestId: rpc.NewRequestID(), Action: &wire.MendRequest_Resume{Resume: &wire.MendRequest_Whole{}}}
	return t.askOfParkings(ctx, key, request)
}

func (t *Table) askOfParkings(ctx context.Context, key string, request *wire.MendRequest) (parked []*wire.MendResponse_Parking, err error) {
	writes := request.GetResume() != nil
	err = t.toObject(ctx, "reach an object of ", key, writes, func(ctx context.Context, owner wire.ObjectsClient, target *wire.Target, _ bool) error {
		request.Target = target
		response, err := owner.Mend(ctx, request)
		parked = response.GetParked()
		return err
	})
	return parked, err
}
