package pulsarproto

import (
	"context"
	"errors"

	"sluice/gateway/quota"
)

var errThrottled = errors.New("a send waited too long for its quota")

// admitSend waits for the turn of a send that is about to be read. As in Pulsar,
// a producer is slowed by not reading its connection, so a send that waits holds no memory.
func (p *producer) admitSend() error {
	s, use := p.session, p.traffic()
	quotas := s.server.gateway.Quotas()
	if quotas.Holds(use) && s.brake(s.server.timeouts.confirm, func(ctx context.Context) error { return quotas.Await(ctx, use) }) != nil {
		return errThrottled
	}
	return quotas.Room(use.Topic)
}

func (p *producer) traffic() quota.Use {
	t := p.place.Topic()
	return quota.Use{Direction: quota.In, Namespace: t.Name.Namespace, Topic: t, Partition: p.place.Index()}
}

func (p *producer) charge(bytes int, messages int32) {
	p.session.server.gateway.Quotas().Charge(p.traffic(), quota.Amount{Bytes: int64(bytes), Messages: int64(messages)})
}

// takeSeat counts a new producer or consumer of a place.
func (s *session) takeSeat(at place, direction quota.Direction) (*quota.Seat, error) {
	quotas := s.server.gateway.Quotas()
	if direction == quota.In {
		if err := quotas.Room(at.Topic()); err != nil {
			return nil, err
		}
	}
	return quotas.Join(at.Topic(), direction)
}
