package pulsarproto

import (
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

func (r *rig) setQuota(q metadata.Quota) {
	r.Helper()
	r.OK(r.Gateway.Catalog().SetTenantQuota(r.Context(), catalog.Default().Tenant, q))
}

func (r *rig) notBefore(began time.Time, least time.Duration) {
	r.Helper()
	if took := time.Since(began); took < least {
		r.Fatalf("it took %v, and the rate allows no less than %v", took, least)
	}
}

func TestSendsAreHeldToTheirRateAndNoneIsLost(t *testing.T) {
	r := newRig(t, metadata.Policies{RateIn: &metadata.Rate{Messages: 1000}})
	p, began := r.producing(javaClient), time.Now()
	for i := range int64(15) {
		p.send(uint64(i*100), batch(i*100, 100).Bytes())
	}
	for i := range int64(15) {
		p.receipt(uint64(i*100), i*100)
	}
	r.notBefore(began, 390*time.Millisecond) // a second's worth passes at once, and the last batch is not waited for
}

func TestSendThatWaitsTooLongClosesItsProducer(t *testing.T) {
	r := newRig(t, metadata.Policies{}, func(s *Server) { s.timeouts.confirm = time.Second })
	r.producing(goClient).send(0, message(0).Bytes()) // the log's first write, which may be slow
	r.setQuota(metadata.Quota{In: metadata.Rate{Messages: 1, Seconds: 3600}})
	p := r.producing(javaClient)
	p.send(0, batch(0, 10).Bytes())
	p.send(10, message(10).Bytes())
	for {
		cmd, err := p.read()
		r.OK(err)
		if receipt, ok := cmd.(*wire.SendReceipt); ok && receipt.SequenceID == 10 {
			t.Fatal("a send got past the rate")
		} else if cmd.Type() == wire.TypeCloseProducer {
			break
		}
	}
	p.quiet()
}

func TestSubscriptionIsHeldToItsRate(t *testing.T) {
	r := newRig(t, metadata.Policies{SubscriptionRate: &metadata.Rate{Messages: 100}})
	p := r.producing(javaClient)
	var entries []int64
	for i := range int64(165) {
		p.send(uint64(i), message(i).Bytes())
		entries = append(entries, i)
	}
	for _, i := range entries {
		p.receipt(uint64(i), i)
	}
	began := time.Now()
	r.consuming(subscriptionOf(shared), 1000).gets(entries...)
	r.notBefore(began, 390*time.Millisecond) // all but a second's worth and the last portion
}

func TestRaisedQuotaFreesASubscription(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.setQuota(metadata.Quota{Out: metadata.Rate{Bytes: 1, Seconds: 3600}})
	p, c := r.producing(javaClient), r.consuming(subscriptionOf(exclusive), 10)
	for i := range int64(2) {
		p.send(uint64(i), message(i).Bytes())
		p.receipt(uint64(i), i)
	}
	c.gets(0)
	c.quiet()
	r.setQuota(metadata.Quota{})
	c.gets(1)
}

func TestClientsAndTopicsAreCounted(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.setQuota(metadata.Quota{Connections: 2, Producers: 1, Consumers: 1, Topics: 1})
	p, c := r.producing(javaClient), r.consuming(subscriptionOf(shared), 1)
	c.refused(&wire.Producer{Topic: orders}, wire.TooManyRequests, "tenant public may have 1 producers")
	p.refused(subscriptionOf(shared), wire.TooManyRequests, "tenant public may have 1 consumers")
	c.refused(&wire.Producer{Topic: orders + "-more"}, wire.NotAllowedError, "tenant public may have 1 topics")
	r.dial().refused(&wire.Connect{ProtocolVersion: wire.Version}, wire.TooManyRequests, "tenant public may have 2 connections")

	c.closeConsumer()
	ask[wire.Success](p, &wire.CloseProducer{})
	ask[wire.Success](p, subscriptionOf(shared))
	ask[wire.ProducerSuccess](c, &wire.Producer{Topic: orders})
}

func TestFullStorageClosesProducers(t *testing.T) {
	r := newRig(t, metadata.Policies{Quota: &metadata.Quota{StorageBytes: 1}})
	p := r.producing(javaClient)
	for sequence := int64(0); ; sequence++ {
		p.send(uint64(sequence), message(sequence).Bytes())
		cmd, err := p.read()
		if r.OK(err); cmd.Type() == wire.TypeCloseProducer {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	p.refused(&wire.Producer{Topic: orders}, wire.ProducerBlockedQuotaExceededException, "the storage quota is exceeded")
}
