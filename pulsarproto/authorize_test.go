package pulsarproto

import (
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/gatewaytest"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

const billing = "persistent://acme/billing/"

func TestPartitionIsAuthorizedAsItsTopicAndALookalikeAsItself(t *testing.T) {
	r := newSecured(t, nil)
	r.make("a", 2)
	_, err := r.Gateway.Catalog().Create(t.Context(), r.named("a-partition-7"), 1, metadata.Policies{}) // as Kafka's clients may
	r.OK(err)
	r.allow("wide", "a", auth.Write)
	for _, name := range []string{"a-partition-1", "a-partition-7", "b-partition-1"} {
		r.allow("narrow", name, auth.Write)
	}
	wide, narrow := r.as("wide"), r.as("narrow")
	wide.refused(&wire.Producer{Topic: billing + "a-partition-7"}, wire.TopicNotFound, "a-partition-7") // as for 8, which does not exist
	wide.refused(&wire.Producer{Topic: billing + "a-partition-8"}, wire.TopicNotFound, "a-partition-8")
	ask[wire.ProducerSuccess](wide, &wire.Producer{Topic: billing + "a-partition-1"})
	narrow.refused(&wire.Producer{Topic: billing + "a-partition-1"}, wire.AuthorizationError, "write topic acme/billing/a")
	narrow.refused(&wire.Producer{Topic: billing + "b-partition-1"}, wire.AuthorizationError, "write topic acme/billing/b") // whether or not b exists
	r.equal("its partitions", ask[wire.PartitionedMetadataResponse](narrow, &wire.PartitionedMetadata{Topic: billing + "a-partition-7"}).Partitions, uint32(1))
	ask[wire.ProducerSuccess](narrow, &wire.Producer{Topic: billing + "a-partition-7-partition-0"})
}

func TestProducingOrConsumingMakesATopicUnlessARuleForbidsIt(t *testing.T) {
	r := newSecured(t, nil)
	r.OK(r.Gateway.Catalog().UpdateNamespace(t.Context(), r.ns, func(ns *metadata.NamespaceRecord) error {
		ns.Policies.AutoCreate = &metadata.AutoCreate{Allowed: true, Partitions: 2}
		return nil
	}))
	r.allow("writer", auth.Anyone, auth.Write)
	r.allow("reader", auth.Anyone, auth.Read)
	r.allow("looker", auth.Anyone, auth.Describe)
	r.OK(r.Gateway.Auth().ChangeRules(t.Context(), r.ns, nil, []auth.Rule{
		{Principal: auth.Anyone, Host: auth.Anyone, Operation: auth.Create, Deny: true, Kind: auth.TopicKind, Name: "no-", Prefixed: true},
	}))
	for user, want := range map[string]uint32{"writer": 2, "reader": 2, "looker": 0} {
		p := r.as(user)
		got := ask[wire.PartitionedMetadataResponse](p, &wire.PartitionedMetadata{Topic: billing + user, MetadataAutoCreationEnabled: true})
		r.equal(user, []any{got.Partitions, r.Gateway.Catalog().Get(r.named(user)) != nil}, []any{want, want > 0})
	}
	r.as("writer").refused(&wire.Producer{Topic: billing + "no-1"}, wire.AuthorizationError, "may not create")
	r.as("reader").refused(consumerOf(billing+"no-1", "s"), wire.AuthorizationError, "may not create")
	r.equal("topics", len(r.Gateway.Catalog().All()), 3)
}

func TestReservedSubscriptionIsRefusedBeforeAnythingIsMade(t *testing.T) {
	r := newSecured(t, nil)
	r.allow("alice", auth.Anyone, auth.Read, auth.Write)
	r.allow("bob", auth.Anyone, auth.Read, auth.Write)
	r.allow("writer", auth.Anyone, auth.Write)
	gatewaytest.Allow(t, r.Gateway, "alice", auth.Subscription(r.ns, "hers"), auth.Read)
	bob, alice := r.as("bob"), r.as("alice")
	bob.refused(consumerOf(billing+"new", "hers"), wire.AuthorizationError, "subscription acme/billing/hers")
	bob.refused(&wire.Producer{Topic: billing + "new", InitialSubscriptionName: "hers"}, wire.AuthorizationError, "subscription acme/billing/hers")
	r.as("writer").refused(&wire.Producer{Topic: billing + "new", InitialSubscriptionName: "free"}, wire.AuthorizationError, "may not read")
	got := ask[wire.TxnResponse](bob, &wire.AddSubscriptionToTxn{TxnHead: bob.beginTxn().head, Subscription: []wire.Subscription{{Topic: invoices, Subscription: "hers"}}})
	r.equal(got.Message, got.Error, wire.Some(wire.AuthorizationError))
	r.equal("the topic", r.Gateway.Catalog().Get(r.named("new")), (*catalog.Topic)(nil))
	ask[wire.Success](alice, consumerOf(billing+"new", "hers"))
	ask[wire.ProducerSuccess](alice, &wire.Producer{Topic: billing + "new", InitialSubscriptionName: "hers"})
}

func TestRevokedRightEndsProducersAndConsumersAndNothingElse(t *testing.T) {
	r := newSecured(t, nil)
	r.make("other", 0)
	r.allow("alice", "other", auth.Write)
	stopWriting, stopReading := r.allow("alice", "invoices", auth.Write), r.allow("alice", "invoices", auth.Read)
	p, waiter, reserved := r.as("alice"), r.as("alice"), r.as("alice")
	ask[wire.ProducerSuccess](p, &wire.Producer{Topic: billing + "other"})
	ask[wire.ProducerSuccess](p, &wire.Producer{Topic: invoices, ProducerID: 1})
	ask[wire.ProducerSuccess](r.as("owner"), &wire.Producer{Topic: invoices})
	const waitForExclusive = 2
	r.equal("ready", ask[wire.ProducerSuccess](waiter, &wire.Producer{Topic: invoices, RequestID: 9, ProducerAccessMode: waitForExclusive}).ProducerReady, false)
	ask[wire.Success](p, consumerOf(invoices, "s"))
	ask[wire.Success](reserved, consumerOf(invoices, "bob's"))

	gatewaytest.Allow(t, r.Gateway, "bob", auth.Subscription(r.ns, "bob's"), auth.Read)
	next[wire.CloseConsumer](reserved)

	stopWriting()
	r.equal("the closed producer", next[wire.CloseProducer](p).ProducerID, uint64(1))
	got := next[wire.Error](waiter)
	r.equal("what the waiting one gets", []any{got.RequestID, got.Error}, []any{uint64(9), wire.AuthorizationError})
	p.refused(&wire.Producer{Topic: invoices, ProducerID: 1}, wire.AuthorizationError, "may not write")

	stopReading()
	next[wire.CloseConsumer](p)
	p.refused(consumerOf(invoices, "s"), wire.AuthorizationError, "may not read")
	ask[wire.Success](r.as("owner"), &wire.Subscribe{Topic: invoices, Subscription: "s", Durable: true}) // exclusive, so she has left it
	p.send(0, message(0).Bytes())
	p.receipt(0, 0)
}

func TestTenantsAdminThatIsRemovedLosesItsProducer(t *testing.T) {
	r := newSecured(t, nil)
	p := r.as("owner")
	ask[wire.ProducerSuccess](p, &wire.Producer{Topic: invoices})
	r.OK(r.Gateway.Catalog().UpdateTenant(t.Context(), metadata.Tenant{Name: "acme"}))
	next[wire.CloseProducer](p)
}

func TestWatcherFollowsItsRightsAndEndsWithTheLast(t *testing.T) {
	r := newSecured(t, nil)
	r.make("b", 0)
	first := r.allow("alice", "invoices", auth.Read)
	p := r.as("alice")
	r.equal("list", ask[wire.GetTopicsResponse](p, &wire.GetTopics{Namespace: "acme/billing"}).Topics, []string{invoices})
	r.equal("watched", ask[wire.WatchTopicsSuccess](p, &wire.WatchTopics{Namespace: "acme/billing", TopicsPattern: ".*"}).Topic, []string{invoices})
	r.make("hidden", 0)
	second := r.allow("alice", "b", auth.Describe)
	r.equal("new", next[wire.WatchTopicsUpdate](p).NewTopics, []string{billing + "b"})
	first()
	r.equal("gone", next[wire.WatchTopicsUpdate](p).DeletedTopics, []string{invoices})
	second()
	r.equal("gone too", next[wire.WatchTopicsUpdate](p).DeletedTopics, []string{billing + "b"})
	r.Eventually("it has ended", func() bool { return strings.Contains(r.audit.String(), `resource="namespace acme/billing"`) })
}

func TestBurstOfChangesCostsFewReviews(t *testing.T) {
	r := newSecured(t, nil)
	const changes = 100
	var reviews []<-chan struct{}
	began := time.Now()
	for i := range changes {
		r.allow("alice", strings.Repeat("a", i+1), auth.Read)
		reviews = append(reviews, r.server.roster.nextReview())
	}
	if n := len(slices.Compact(reviews)); n > 2+int(time.Since(began)/minReviewPause) {
		t.Errorf("%d changes caused %d reviews", changes, n)
	}
}

func TestPatternThatWouldBeCostlyIsRefused(t *testing.T) {
	p := newRig(t, metadata.Policies{}).connect(javaClient)
	for pattern, cause := range map[string]string{strings.Repeat("a", maxPatternBytes+1): "longer than 4096 bytes", strings.Repeat("a{1000}", 9): "more than 8192 steps"} {
		p.refused(&wire.WatchTopics{Namespace: "public/default", TopicsPattern: pattern}, wire.NotAllowedError, cause)
	}
}

func TestOnlyItsOwnerOrASuperuserWritesInATransaction(t *testing.T) {
	r := newSecured(t, nil)
	r.allow("alice", "invoices", auth.Read, auth.Write)
	r.Put(r.Pulsar(0, 1), r.Pulsar(0, 1), r.Pulsar(0, 1))
	x := r.as("alice").beginTxn()
	join := func(user string) *peer {
		p := r.as(user)
		ask[wire.ProducerSuccess](p, &wire.Producer{Topic: invoices})
		ask[wire.Success](p, consumerOf(invoices, "s"))
		return p
	}
	hers, root, other := join("alice"), join(auth.AdminName), join("owner")
	refusals := func() {
		x.sendOn(other, 0, message(0).Bytes())
		r.contains(next[wire.SendError](other).Message, "no such transaction")
		x.refusedOn(other, wire.TransactionNotFound, "no such transaction", wire.Individual, r.id(2))
	}
	refusals()
	x.sendOn(hers, 0, message(0).Bytes())
	hers.receipt(0, 3)
	x.acksOn(hers, wire.Individual, r.id(0))
	refusals() // though the partition and the subscription now take part
	x.sendOn(root, 0, message(0).Bytes())
	root.receipt(0, 4)
	x.acksOn(root, wire.Individual, r.id(1))
	r.equal("another's commit", transaction{other, x.head}.end(wire.Commit), wire.Some(wire.TransactionNotFound))
	transaction{root, x.head}.ends(wire.Commit)
	r.contains(r.audit.String(), `principal=owner method=password host=127.0.0.1 operation=write resource="transactional-id`)
}

func TestGoIsToldAnOutcomeAgainOnlyOnANewConnection(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	x := r.connect(goClient).beginTxn()
	x.ends(wire.Commit)
	r.equal("on the same one", x.end(wire.Commit), wire.Some(wire.TransactionNotFound))
	transaction{r.connect(goClient), x.head}.ends(wire.Commit)
}
