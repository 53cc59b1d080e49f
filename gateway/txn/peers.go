package txn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"sluice/gateway/client"
	"sluice/internal/id"
	"sluice/internal/rpc"
)

// The calls between gateways. A head is a request in JSON, and an answer's body a
// reply in JSON. The numbers never change.
const (
	methodEnlist rpc.Method = iota + 1
	methodApply
	methodAbort
	methodBegin
	methodDecide
	methodInspect
)

// answers are the errors that asking again would not change. Their order is part of the format.
func answers() []error {
	return []error{ErrInvalid, ErrNotFound, ErrUnknownProducer, ErrFenced, ErrState, ErrConcurrent, ErrNoRoom, ErrTooLarge, ErrShare, ErrNotOwner}
}

func service() rpc.Service {
	return rpc.Service{
		Name: "transaction", Oldest: 1, Newest: 1,
		Errors: append([]error{client.ErrUnavailable}, answers()...), Unavailable: client.ErrUnavailable, Busy: client.ErrUnavailable,
	}
}

// Register has a server answer other gateways' calls.
func (c *Coordinator) Register(server *rpc.Server) { server.Register(service(), c.handlers()) }

func (c *Coordinator) handlers() rpc.Handlers {
	return rpc.Handlers{
		Ping: func([]byte) error { return nil },
		Calls: map[rpc.Method]rpc.CallHandler{
			methodEnlist: handler(c.enlist), methodApply: handler(c.apply), methodAbort: handler(c.abort),
			methodBegin: handler(c.begin), methodDecide: handler(c.decide), methodInspect: handler(c.inspect),
		},
	}
}

func handler[Request, Reply any](serve func(context.Context, Request) (Reply, error)) rpc.CallHandler {
	return func(ctx context.Context, head []byte) (rpc.Response, error) {
		var req Request
		if err := json.Unmarshal(head, &req); err != nil {
			return rpc.Response{}, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		rep, err := serve(ctx, req)
		if err != nil {
			return rpc.Response{}, orUnavailable(err)
		}
		body, err := json.Marshal(rep)
		return rpc.Response{Body: [][]byte{body}}, err
	}
}

func orUnavailable(err error) error {
	if err == nil || slices.ContainsFunc(answers(), func(kind error) bool { return errors.Is(err, kind) }) {
		return err
	}
	return fmt.Errorf("%w: %s", client.ErrUnavailable, err.Error())
}

// forward has a request served by the owner of a slot, which may be this gateway.
func forward[Request, Reply any](
	ctx context.Context, c *Coordinator, slot id.Slot, method rpc.Method, req Request, serve func(context.Context, Request) (Reply, error),
) (rep Reply, err error) {
	err = c.peers.Forward(ctx, client.Call{
		Slot: slot, Service: service, Method: method, Request: req, Reply: &rep,
		Local: func(ctx context.Context) (err error) {
			rep, err = serve(ctx, req)
			return orUnavailable(err)
		},
	})
	return rep, err
}
