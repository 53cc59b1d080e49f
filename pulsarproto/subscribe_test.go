package pulsarproto

import (
	"testing"

	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

func TestConsumerThatSubscribesAgainGetsWhatItDropped(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p, c := r.producing(javaClient), r.consuming(subscriptionOf(exclusive), 10)
	for i := range int64(2) {
		p.send(uint64(i), message(i).Bytes())
		p.receipt(uint64(i), i)
	}
	c.gets(0, 1)
	c.acks(wire.Individual, r.id(0))
	ask[wire.Success](c, subscriptionOf(exclusive))
	c.quiet() // its old permits are gone, as it may yet empty its queue
	c.put(&wire.Flow{MessagePermits: 10})
	c.gets(1)
}
