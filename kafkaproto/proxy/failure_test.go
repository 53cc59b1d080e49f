package proxy

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestStandingOfABatchAfterARefusal(t *testing.T) {
	for _, c := range []struct {
		refused, next batch
		want          standing
	}{
		{batch{producer: -1}, batch{producer: -1}, unknown},
		{batch{producer: 1}, batch{producer: 2}, unknown},
		{batch{producer: 1, sequence: 5}, batch{producer: 1, sequence: 5}, cleared},
		{batch{producer: 1, sequence: 5}, batch{producer: 1, sequence: 3}, cleared},
		{batch{producer: 1, sequence: 5}, batch{producer: 1, sequence: 6}, behind},
		{batch{producer: 1, sequence: math.MaxInt32}, batch{producer: 1}, behind},
		{batch{producer: 1}, batch{producer: 1, epoch: 1, sequence: 1}, cleared},
	} {
		if got := c.next.after(c.refused); got != c.want {
			t.Errorf("%+v after %+v: got %v, want %v", c.next, c.refused, got, c.want)
		}
	}
}

func (c *conn) produce(topic string, sequence int32) (code int16, offset int64) {
	c.Helper()
	p := ask[*kmsg.ProduceResponse](c, produceRequest(topic, sequence, []byte("v"), 0)).Topics[0].Partitions[0]
	return p.ErrorCode, p.BaseOffset
}

func TestNoBatchOvertakesOneThatWasRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, nil, func(t *timeouts) { t.refusal = patient })
	r.createTopic("ordered", 1)
	idempotent, plain, probe, notLeader := r.dial(), r.dial(), r.dial(), kerr.NotLeaderForPartition.Code
	expect := func(c *conn, sequence int32, wantCode int16, wantOffset int64) {
		t.Helper()
		code, offset := c.produce("ordered", sequence)
		r.equal("code and offset", []any{code, offset}, []any{wantCode, wantOffset})
	}
	listGroups := func() int16 { return ask[*kmsg.ListGroupsResponse](probe, &kmsg.ListGroupsRequest{}).ErrorCode }

	r.sever(r.ownerOf("ordered", 0), true)
	expect(idempotent, 0, notLeader, -1)
	expect(plain, -1, notLeader, -1)
	r.equal("a list that lacks a gateway", listGroups(), kerr.CoordinatorNotAvailable.Code)
	r.sever(r.ownerOf("ordered", 0), false)
	r.eventually("the owner is reached again", func() bool { return listGroups() == 0 })

	// The log has never heard of the producer, and would take any sequence.
	expect(idempotent, 1, notLeader, -1)
	expect(idempotent, 0, 0, 0)
	expect(idempotent, 1, 0, 1)
	plain.send(produceRequest("ordered", -1, []byte("v"), 0))
	plain.expectClosed()

	// A move with nothing refused costs nothing.
	plain = r.dial()
	expect(plain, -1, 0, 2)
	r.move("ordered", 0)
	expect(plain, -1, 0, 3)
}

func TestOnlyALinkThatOwesAReplyTakesItsClientWithIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, nil)
	r.createTopic("cut", 1)
	waiting, resting, owner := r.dial(), r.dial(), r.ownerOf("cut", 0)
	resting.produce("cut", -1)
	waiting.produce("cut", -1)
	before := r.writes.Load()
	waiting.send(fetchRequest("cut", 2))
	r.eventually("the fetch is sent", func() bool { return r.writes.Load() > before })

	r.sever(owner, false)
	waiting.expectClosed()
	r.eventually("both links have ended", func() bool { return r.metric("sluice_proxy_gateway_connections") == 0 })
	code, offset := resting.produce("cut", -1)
	r.equal("code and offset", []any{code, offset}, "[0 2]")
}
