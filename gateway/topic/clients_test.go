package topic_test

import (
	"testing"
	"time"

	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/subscription"
	"sluice/gateway/topic"
	"sluice/metadata"
)

// inbox is a consumer's sink, which counts what it is sent.
type inbox chan int

func (i inbox) Deliver(d *subscription.Deliveries) {
	i <- len(d.List)
	d.Release()
}
func (inbox) Active(bool)  {}
func (inbox) Ended()       {}
func (inbox) Closed(error) {}

func (r rig) join(name string, cfg subscription.ConsumerConfig) (*subscription.Consumer, error) {
	if cfg.View = r.Gateway.Converter().Pulsar(); cfg.Sink == nil {
		cfg.Sink = inbox(nil)
	}
	return r.Partition().Subscribe(r.Context(), subscription.Spec{Name: name, Durable: true}, cfg)
}

func (r rig) share(name string, want error) *subscription.Consumer {
	r.Helper()
	c, err := r.join(name, subscription.ConsumerConfig{Type: subscription.Shared})
	r.Is(err, want)
	return c
}

func (r rig) parse(m *recordtest.Pulsar) record.Batch {
	r.Helper()
	b, err := record.ParsePulsar(m.Bytes(), record.Limits{MaxBytes: 1 << 20}, false)
	r.OK(err)
	return b
}

func TestLimitOnProducersSparesOneThatReconnects(t *testing.T) {
	r := newRig(t, metadata.Policies{MaxProducers: new(int64(2))})
	first, second := r.add(config{}), r.add(config{})
	r.Is(r.try(config{}), topic.ErrBusy)
	r.Is(r.try(config{Access: topic.WaitForExclusive}), topic.ErrBusy)
	r.add(config{Name: first.Name(), Epoch: 1})
	second.Close()
	r.OK(r.try(config{}))
}

func TestLimitsOnConsumersAndSubscriptions(t *testing.T) {
	r := newRig(t, metadata.Policies{MaxConsumers: new(int64(3)), MaxConsumersPerSubscription: new(int64(2)), MaxSubscriptions: new(int64(3))})
	set := r.Partition().Subscriptions()
	r.share("a", nil)
	r.share("a", nil)
	r.share("a", subscription.ErrFull)
	b := r.share("b", nil)
	r.share("b", subscription.ErrFull)
	if r.share("c", subscription.ErrFull); set.Get("c") != nil {
		t.Error("a consumer that was refused left a subscription")
	}
	b.Close()
	r.share("c", nil)

	r.OK(set.Get("a").Seek(t.Context(), 0)) // which closes both of its consumers
	r.share("d", subscription.ErrLimit)
	r.Is(set.Create(t.Context(), subscription.Spec{Name: "d", Durable: true}), subscription.ErrLimit)
	r.share("b", nil)
	r.share("b", nil)
	r.share("a", subscription.ErrFull)
	r.Update(func(t *catalog.Topic) { t.Overrides = metadata.Policies{} })
	r.share("d", nil)
}

func TestSubscribeRateAndTypesRefuseAConsumer(t *testing.T) {
	r := newRig(t, metadata.Policies{
		SubscribeRate: &metadata.SubscribeRate{Count: 2, Seconds: 3600}, SubscriptionTypes: &metadata.SubscriptionTypes{Shared: true},
	})
	try := func(name, address string, kind subscription.Type) error {
		_, err := r.join("s", subscription.ConsumerConfig{Name: name, Address: address, Type: kind})
		return err
	}
	r.Is(try("x", "10.0.0.1:1", subscription.Failover), subscription.ErrInvalid)
	r.OK(try("x", "10.0.0.1:1", subscription.Shared))
	r.OK(try("x", "10.0.0.1:2", subscription.Shared))
	r.Is(try("x", "10.0.0.1:3", subscription.Shared), subscription.ErrLimit)
	r.OK(try("y", "10.0.0.1:3", subscription.Shared))
	r.OK(try("x", "10.0.0.2:3", subscription.Shared))
	r.Update(func(t *catalog.Topic) { t.Overrides.SubscribeRate.Seconds = 1 })
	r.Eventually("the period ends", func() bool { return try("x", "10.0.0.1:3", subscription.Shared) == nil })
}

func TestDelayIsLimitedOrIgnored(t *testing.T) {
	r := newRig(t, metadata.Policies{DelayedDelivery: &metadata.DelayedDelivery{MaxDelayMs: 3_600_000}})
	p, now := r.add(config{}), time.Now().UnixMilli()
	send := func(delay int64) error {
		const deliverAt = 19
		return gatewaytest.Send(p.Send, r.parse(recordtest.NewPulsar("p", 0, now, nil).With(recordtest.Proto{}.Int(deliverAt, now+delay))))
	}
	r.Is(send(3_600_001), record.ErrInvalid)
	r.OK(send(3_600_000))

	r.Update(func(t *catalog.Topic) { t.Overrides.DelayedDelivery.Off = true })
	got := make(inbox, 1)
	c, err := r.join("s", subscription.ConsumerConfig{Type: subscription.Shared, Sink: got})
	r.OK(err)
	c.Flow(1)
	r.Eventually("the message comes an hour early", func() bool { return len(got) == 1 })
}

func TestRequiredEncryptionBindsBothProtocols(t *testing.T) {
	r := newRig(t, metadata.Policies{EncryptionRequired: new(true)})
	p := r.add(config{})
	r.Is(r.send(p), record.ErrInvalid)
	r.Is(gatewaytest.Send(r.Log().Append, r.Kafka(1, 1)), record.ErrInvalid)
	r.OK(gatewaytest.Send(p.Send, r.parse(recordtest.NewPulsar("p", 0, 1, []byte("v")).Encrypt())))
}

func TestSubscriptionExpiresOnlyWithNoConsumer(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.Create("idle")
	used := r.Subscribe("used")
	r.Update(func(t *catalog.Topic) { t.Overrides.SubscriptionExpiryMs = new(int64(50)) })
	gone := func(name string) func() bool {
		return func() bool { return r.Partition().Subscriptions().Get(name) == nil }
	}
	r.Eventually("the idle one goes", gone("idle"))
	if gone("used")() {
		t.Fatal("a subscription that has a consumer expired")
	}
	used.Close()
	r.Eventually("the other goes", gone("used"))
}

func TestIdleTimeRunsOnAcrossRestartsUntilAConsumerComes(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.Create("idle")
	r.Create("used")
	began := time.Now()
	r.OK(r.Partition().Subscriptions().Expire(t.Context(), time.Hour))
	r.Eventually("time passes", func() bool { return time.Since(began) > 20*time.Millisecond })
	r.Subscribe("used")

	restarted := time.Now()
	r.Restart(nil)
	set := r.Partition().Subscriptions()
	if left := set.NextExpiry(time.Hour); left > time.Hour-time.Since(restarted) {
		t.Errorf("the restart put the expiry off: it is in %v", left)
	}
	r.OK(set.Delete(t.Context(), "idle", false))
	if left := set.NextExpiry(time.Hour); left < time.Hour-time.Since(restarted) {
		t.Errorf("a consumer did not put the expiry off: it is in %v", left)
	}
}

func TestSaveRatePutsOffOnlyTheAcksThatNobodyWaitsFor(t *testing.T) {
	r := newRig(t, metadata.Policies{Persistence: &metadata.Persistence{Quorum: metadata.Quorum{Ensemble: 1, Write: 1, Ack: 1}, SaveRate: 0.01}})
	s := r.Create("s")
	r.Put(r.Kafka(2, 1))
	s.Acknowledge(0, 2)
	for began := time.Now(); time.Since(began) < 150*time.Millisecond; time.Sleep(10 * time.Millisecond) {
		if hold := r.Partition().Subscriptions().Hold(); hold != 0 {
			t.Fatalf("the cursor was stored, at %d", hold)
		}
	}
	if r.OK(s.Save(t.Context())); r.Partition().Subscriptions().Hold() != 2 {
		t.Error("a save that was asked for was put off")
	}
}
