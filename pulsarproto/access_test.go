package pulsarproto

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/pulsarproto/wire"
)

// trial is one client's try at one command.
type trial struct {
	*peer
	topic, namespace string
	theirs           wire.TxnHead // an open transaction of the owner's
	heard            []wire.Command
}

// served sends a command and reports whether its answer is free of errors.
func (x *trial) served(cmd wire.Command) bool {
	x.Helper()
	x.put(cmd)
	reply, err := x.read()
	x.OK(err)
	x.heard = append(x.heard, reply)
	for _, value := range reflect.ValueOf(reply).Elem().Fields() {
		switch code := value.Interface().(type) {
		case wire.Code:
			return false
		case wire.Optional[wire.Code]:
			_, schemaless := reply.(*wire.GetSchemaResponse)
			return !code.Set || schemaless && code.Value == wire.TopicNotFound
		}
	}
	return true
}

// answered is for commands that have no reply of their own: it reports whether
// one of a type comes, which it waits for only if the client has a handle.
func (x *trial) answered(handle bool, kind wire.Type) bool {
	x.Helper()
	if !handle {
		x.quiet()
		return false
	}
	reply, err := x.read()
	x.OK(err)
	return reply.Type() == kind
}

func (x *trial) produce() bool { return x.served(&wire.Producer{Topic: x.topic}) }

// consume makes a subscription of the trial's own.
func (x *trial) consume() bool {
	return x.served(consumerOf(x.topic, strings.ReplaceAll(x.conn.LocalAddr().String(), ":", "-")))
}

func (x *trial) asConsumer(cmd wire.Command) bool {
	x.consume()
	return x.served(cmd)
}

func (x *trial) receive() bool {
	has := x.consume()
	x.put(&wire.Flow{MessagePermits: 1})
	return x.answered(has, wire.TypeMessage)
}

// inOwnTxn reports whether something may join the client's own transaction. It
// fails if it may join the owner's, unless the client is the owner.
func (x *trial) inOwnTxn(add func(wire.TxnHead) wire.Command) bool {
	x.Helper()
	own := x.served(add(x.beginTxn().head))
	if x.served(add(x.theirs)) && !x.served(&wire.EndTxn{TxnHead: x.theirs, TxnAction: wire.Some[int32](wire.Abort)}) {
		x.Fatal("it added to a transaction that is not its own")
	}
	return own
}

// access says who is served a command. A command that is about the client's own
// handles or connection alone is served to all, and must harm nobody.
type access struct {
	to  string
	try func(*trial) bool
}

func accessTable() map[wire.Type]access {
	const all, insiders, readers, writers = "stranger rival reader writer owner", "reader writer owner", "reader owner", "writer owner"
	one := func(cmd wire.Command) func(*trial) bool { return func(x *trial) bool { return x.served(cmd) } }
	unanswered := func(cmd wire.Command) func(*trial) bool {
		return func(x *trial) bool { x.put(cmd); return x.served(&wire.Ping{}) }
	}
	endOn := func(kind wire.Type) access {
		return access{"", func(x *trial) bool { return x.served(&wire.EndTxnOn{Kind: kind, TxnHead: x.theirs}) }}
	}
	return map[wire.Type]access{
		wire.TypeConnect:          {"", one(&wire.Connect{AuthMethodName: "basic", AuthData: "admin:correct horse"})}, // a second one
		wire.TypeAuthResponse:     {all, unanswered(&wire.AuthResponse{})},
		wire.TypePing:             {all, one(&wire.Ping{})},
		wire.TypePong:             {all, unanswered(&wire.Pong{})},
		wire.TypeWatchTopicsClose: {all, one(&wire.WatchTopicsClose{})},
		wire.TypeCloseProducer:    {all, one(&wire.CloseProducer{})},
		wire.TypeCloseConsumer:    {all, one(&wire.CloseConsumer{})},

		wire.TypeLookup: {insiders, func(x *trial) bool { return x.served(&wire.Lookup{Topic: x.topic}) }},
		wire.TypePartitionedMetadata: {insiders, func(x *trial) bool {
			return x.served(&wire.PartitionedMetadata{Topic: x.topic, MetadataAutoCreationEnabled: true})
		}},
		wire.TypeGetTopics: {insiders, func(x *trial) bool { return x.served(&wire.GetTopics{Namespace: x.namespace}) }},
		wire.TypeWatchTopics: {insiders, func(x *trial) bool {
			return x.served(&wire.WatchTopics{Namespace: x.namespace, TopicsPattern: ".*"})
		}},
		wire.TypeGetSchema:         {insiders, func(x *trial) bool { return x.served(&wire.GetSchema{Topic: x.topic}) }},
		wire.TypeGetOrCreateSchema: {writers, func(x *trial) bool { return x.served(&wire.GetOrCreateSchema{Topic: x.topic}) }},

		wire.TypeProducer: {writers, (*trial).produce},
		wire.TypeSend: {writers, func(x *trial) bool {
			has := x.produce()
			x.send(0, message(0).Bytes())
			return x.answered(has, wire.TypeSendReceipt)
		}},

		wire.TypeSubscribe: {readers, (*trial).consume},
		wire.TypeFlow:      {readers, (*trial).receive},
		wire.TypeRedeliver: {readers, func(x *trial) bool {
			has := x.receive()
			x.put(&wire.Redeliver{})
			x.put(&wire.Flow{MessagePermits: 1})
			return x.answered(has, wire.TypeMessage)
		}},
		wire.TypeAck: {readers, func(x *trial) bool {
			return x.asConsumer(&wire.Ack{MessageID: []wire.MessageID{x.id(0)}, RequestID: wire.Some[uint64](7)})
		}},
		wire.TypeSeek: {readers, func(x *trial) bool {
			return x.asConsumer(&wire.Seek{MessageID: wire.Some(x.id(0))}) && x.answered(true, wire.TypeSuccess)
		}},
		wire.TypeGetLastMessageID: {readers, func(x *trial) bool { return x.asConsumer(&wire.GetLastMessageID{}) }},
		wire.TypeConsumerStats:    {readers, func(x *trial) bool { return x.asConsumer(&wire.ConsumerStats{}) }},
		wire.TypeUnsubscribe:      {readers, func(x *trial) bool { return x.asConsumer(&wire.Unsubscribe{Force: true}) }},

		wire.TypeCoordinatorConnect: {all, func(x *trial) bool {
			return x.served(&wire.PartitionedMetadata{Topic: coordinators}) && x.served(&wire.Lookup{Topic: coordinators + "-partition-3"}) &&
				x.served(&wire.CoordinatorConnect{TcID: 3})
		}},
		wire.TypeNewTxn: {all, func(x *trial) bool { return x.beginTxn().head != x.theirs }},
		wire.TypeAddPartitionToTxn: {writers, func(x *trial) bool {
			return x.inOwnTxn(func(of wire.TxnHead) wire.Command {
				return &wire.AddPartitionToTxn{TxnHead: of, Partitions: []string{x.topic}}
			})
		}},
		wire.TypeAddSubscriptionToTxn: {readers, func(x *trial) bool {
			return x.inOwnTxn(func(of wire.TxnHead) wire.Command {
				return &wire.AddSubscriptionToTxn{TxnHead: of, Subscription: []wire.Subscription{{Topic: x.topic, Subscription: "s"}}}
			})
		}},
		wire.TypeEndTxn: {"owner", func(x *trial) bool {
			return x.served(&wire.EndTxn{TxnHead: x.theirs, TxnAction: wire.Some[int32](wire.Abort)})
		}},
		wire.TypeEndTxnOnPartition:    endOn(wire.TypeEndTxnOnPartition),
		wire.TypeEndTxnOnSubscription: endOn(wire.TypeEndTxnOnSubscription),
	}
}

// said is what a trial heard, less the names that it gave itself.
func (x *trial) said() string {
	var text strings.Builder
	for _, cmd := range x.heard {
		fmt.Fprintf(&text, "%T %+v\n", cmd, cmd)
	}
	_, path, _ := strings.Cut(x.topic, "://")
	return strings.NewReplacer(path, "TOPIC", x.namespace, "NAMESPACE").Replace(text.String())
}

func TestEveryCommandIsServedOnlyToThoseWhoHaveItsRight(t *testing.T) {
	r := newSecured(t, nil)
	r.make("secret-topic", 2)
	r.allow("reader", "invoices", auth.Read)
	r.allow("writer", "invoices", auth.Write)
	r.Put(r.Pulsar(0, 1))
	// The owner's handles have the ids that every trial uses.
	bystander := r.as("owner")
	ask[wire.ProducerSuccess](bystander, &wire.Producer{Topic: invoices, ProducerName: "secret-producer"})
	ask[wire.Success](bystander, consumerOf(invoices, "secret-subscription"))

	table := accessTable()
	for kind := range wire.MaxType + 1 {
		access, listed := table[kind]
		if listed != kind.FromClient() {
			t.Fatalf("the table must have %v if, and only if, a client may send it", kind)
		}
		if !listed {
			continue
		}
		unknown := r.dial() // which has not logged in
		unknown.put(wire.New(kind))
		if got := unknown.hungUp(); len(got) != 1 || got[0].Type() != wire.TypeError {
			t.Errorf("%v before a login got %+v", kind, got)
		}
		r.OK(unknown.conn.Close())

		theirs := bystander.beginTxn().head
		try := func(user, namespace, topic string) (bool, string) {
			x := &trial{peer: r.as(user), topic: "persistent://" + namespace + "/" + topic, namespace: namespace, theirs: theirs}
			defer func() { r.OK(x.conn.Close()) }()
			return access.try(x), x.said()
		}
		for _, user := range []string{"stranger", "rival", "reader", "writer", "owner"} {
			served, said := try(user, "acme/billing", "invoices")
			if want := slices.Contains(strings.Fields(access.to), user); served != want {
				t.Errorf("%v as %s: served is %v:\n%s", kind, user, served, said)
			}
			if user != "owner" && strings.Contains(said, "secret") {
				t.Errorf("%v showed %s what it has no right to:\n%s", kind, user, said)
			}
			if served || user != "stranger" && user != "rival" {
				continue
			}
			if strings.Contains(said, "acme") || strings.Contains(said, "owner") {
				t.Errorf("%v gave %s a name of the tenant's:\n%s", kind, user, said)
			}
			for _, absent := range [][2]string{{"acme/billing", "absent"}, {"acme/absent", "invoices"}, {"absent/billing", "invoices"}} {
				if _, other := try(user, absent[0], absent[1]); withoutTxnIDs(other) != withoutTxnIDs(said) {
					t.Errorf("%v tells %s what exists:\n%sbut for %s:\n%s", kind, user, said, absent, other)
				}
			}
		}
	}

	bystander.send(0, message(0).Bytes())
	next[wire.SendReceipt](bystander)
	r.equal("what the owner's subscription has left", bystander.stats().MsgBacklog, uint64(4))
	r.equal("topics", len(r.Gateway.Catalog().All()), 2)
	_, _, err := r.Gateway.Catalog().Resolve(t.Context(), catalog.Address{Name: r.named("absent"), Partition: -1})
	r.Is(err, catalog.ErrNotFound)
	families, err := r.registry.Gather()
	r.OK(err)
	for _, name := range []string{"acme", "billing", "invoices", "secret", "owner"} {
		if strings.Contains(fmt.Sprint(families), name) {
			t.Errorf("a metric names %s", name)
		}
	}
	r.contains(r.audit.String(), `principal=rival method=password host=127.0.0.1 operation=write resource="topic acme/billing/invoices"`)
}

// withoutTxnIDs leaves out the serial numbers, which differ from one trial to the next.
func withoutTxnIDs(said string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(said), func(word string) bool { return strings.HasPrefix(word, "TxnIDLeastBits:") }), " ")
}
