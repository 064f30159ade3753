package objects

import (
	"context"
	"time"

	"github.com/rootmeta/rootmeta/internal/rpc"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

// A query of several objects is for methods that are quick and whose replies are small. Others are better run side by
// side, so the server soon stops, and leaves the caller to call the remaining objects one by one.
const (
	// No further object is begun after queryFor, or once the responses have queryBytes.
	queryFor   = 50 * time.Millisecond
	queryBytes = rpc.PageBytes / 4
	// After queryPatience the run that is under way is called off, so that it does not hold back the earlier responses.
	queryPatience = 500 * time.Millisecond
)

// Query makes an ordinary call of each object, so each has its turn, its limits, its parking and its spans as ever.
func (s service) Query(ctx context.Context, request *wire.QueryRequest) (*wire.QueryResponse, error) {
	keys, target := request.GetKeys(), request.GetTarget()
	if len(keys) > rpc.MaxQueryKeys {
		return nil, region.Errorf(region.ErrInvalid, "a query is of %d objects; the limit is %d", len(keys), rpc.MaxQueryKeys)
	}
	// This is not a deadline, which a method would see, and take for all the time that it has.
	patient, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(queryPatience, cancel).Stop()

	reply := &wire.QueryResponse{Responses: make([]*wire.CallResponse, 0, len(keys))}
	began, bytes := time.Now(), 0
	for i, key := range keys {
		response, err := s.Call(patient, &wire.CallRequest{
			Target: &wire.Target{Table: target.GetTable(), Key: key, Epoch: target.GetEpoch()},
			Method: request.GetMethod(), Argument: request.GetArgument(), ReadOnly: true,
		})
		if err != nil && i == 0 && patient.Err() == nil {
			return nil, err
		} else if err != nil {
			break
		}
		reply.Responses = append(reply.Responses, response)
		bytes += len(response.GetReply()) + len(response.GetError().GetMessage())
		if bytes >= queryBytes || time.Since(began) >= queryFor {
			break
		}
	}
	return reply, nil
}
