package pulsarproto

import (
	"encoding/binary"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sluice/gateway/record/recordtest"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

func TestConnectedHasTheLowerVersionAndOnlyTheFeaturesThatAreServed(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	for asked, want := range map[int32]int32{15: 15, 21: 21, 22: 21} {
		got := ask[wire.Connected](r.dial(), &wire.Connect{ProtocolVersion: asked})
		r.equal("Connected", got, &wire.Connected{
			ServerVersion: "Sluice ", ProtocolVersion: want, MaxMessageSize: 1 << 20,
			FeatureFlags: wire.FeatureFlags{SupportsTopicWatchers: true, SupportsGetPartitionedMetadataWithoutAutoCreation: true},
		})
	}
}

func rawFrame(command []byte) []byte {
	size := uint32(len(command))
	return append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, 4+size), size), command...)
}

func TestBadFrameGetsAnErrorAndEndsOnlyItsConnection(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	bystander := r.producing(javaClient)
	cases := map[string]struct {
		frame []byte
		code  wire.Code
	}{
		"frame too large":             {frame(&wire.Send{}, make([]byte, 1<<20+wire.FramePadding)), wire.NotAllowedError},
		"unknown command of type 99":  {rawFrame(recordtest.Proto{}.Int(1, 99)), wire.UnsupportedVersionError},
		"not protobuf":                {rawFrame([]byte{0xff}), wire.NotAllowedError},
		"required field 1 is missing": {rawFrame(recordtest.Proto{}.Int(1, int64(wire.TypeFlow))), wire.NotAllowedError},
		"in a frame of 4":             {[]byte{0, 0, 0, 4, 0, 0, 0, 9}, wire.NotAllowedError},
		"only a server sends":         {frame(&wire.Success{}, nil), wire.NotAllowedError},
		"only once":                   {frame(&wire.Connect{}, nil), wire.NotAllowedError},
	}
	for cause, c := range cases {
		p := r.connect(javaClient)
		p.write(c.frame)
		got := next[wire.Error](p)
		r.equal(got.Message, got.Error, c.code)
		r.contains(got.Message, cause)
		r.equal("what followed", len(p.hungUp()), 0)
		r.OK(p.conn.Close())
	}
	rude := r.dial()
	rude.refused(&wire.Lookup{Topic: orders}, wire.NotAllowedError, "Connect must come first")
	r.OK(rude.conn.Close())

	bystander.send(0, message(0).Bytes())
	bystander.receipt(0, 0)
	r.Eventually("each is counted", func() bool { return r.dropped("malformed") == len(cases)+1 })
}

func TestSilentClientIsPingedAndThenDropped(t *testing.T) {
	r := newRig(t, metadata.Policies{}, func(s *Server) { s.timeouts.keepAlive = time.Second })
	unconnected, silent := r.dial(), r.connect(javaClient)
	next[wire.Ping](silent)
	silent.put(&wire.Pong{})
	r.equal("what a client gets that answers once", silent.hungUp(), []wire.Command{&wire.Ping{}})
	r.equal("what one gets that never connects", len(unconnected.hungUp()), 0)
	r.Eventually("both are counted", func() bool { return r.dropped("silent") == 2 })
}

func TestPongAndLookupDoNotWaitBehindStorage(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p := r.producing(javaClient)
	resume := r.stallDisk()
	p.send(0, message(0).Bytes())
	p.quiet()
	ask[wire.LookupResponse](p, &wire.Lookup{Topic: orders})
	resume()
	p.receipt(0, 0)
}

func TestConsumerThatDoesNotReadIsDroppedAndLosesNothing(t *testing.T) {
	r := newRig(t, metadata.Policies{}, func(s *Server) {
		s.timeouts.patience, s.timeouts.stall = 200*time.Millisecond, 500*time.Millisecond
	})
	for range 4 {
		r.Put(r.Kafka(10, 500_000))
	}
	r.consuming(subscriptionOf(shared), 1000)
	r.Eventually("it is dropped", func() bool { return r.dropped("stalled") == 1 })
	r.equal("redeliveries", r.consuming(subscriptionOf(shared), 1).gets(0).RedeliveryCount, uint32(1))
}

func TestCommandLargerThanTheReadBufferIsServed(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	r.Put(r.Kafka(5000, 1))
	p := r.consuming(subscriptionOf(shared), 0)
	var ids []wire.MessageID
	for entry := range int64(4999) {
		ids = append(ids, r.id(entry))
	}
	p.acks(wire.Individual, ids...)
	p.put(&wire.Flow{MessagePermits: 10})
	p.gets(4999)
}

func TestErrorTextHasNoWordThatMakesGoGiveUp(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	got := ask[wire.Error](r.connect(goClient), &wire.Producer{Topic: "public/absent/TopicTerminated"})
	if r.contains(got.Message, "topicterminated"); strings.Contains(got.Message, "TopicTerminated") {
		t.Error(got.Message)
	}
}

// scramble sets every field to one of a few values, so that commands often meet.
func (r *rig) scramble(rng *rand.Rand, name string, v reflect.Value) {
	numbers := []int64{0, 0, 0, 0, 1, 1, 2, 3, -1, 1<<31 - 1, 1<<63 - 1, -1 << 63}
	switch n := numbers[rng.IntN(len(numbers))]; {
	case name == "Kind":
	case name == "Topic":
		v.SetString([]string{orders, orders, orders, "non-persistent://public/default/orders", "orders-partition-0", ""}[rng.IntN(6)])
	case name == "LedgerID" && n >= 0 && n < 3:
		v.SetInt(r.Record().LedgerID())
	case v.Kind() == reflect.String:
		v.SetString([]string{"", "a", "b", "public/default"}[rng.IntN(4)])
	case v.Kind() == reflect.Bool:
		v.SetBool(n != 0)
	case v.CanInt():
		v.SetInt(n)
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.Kind() == reflect.Slice:
		for i := range rng.IntN(3) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			r.scramble(rng, "", v.Index(i))
		}
	default:
		for field, value := range v.Fields() {
			r.scramble(rng, field.Name, value)
		}
	}
}

// The rig checks at the end that nothing panicked, and that nothing is still held.
func TestCommandsInAnyOrderWithAnyValuesHarmNobody(t *testing.T) {
	r := newRig(t, metadata.Policies{}, func(s *Server) { s.timeouts.probe = 10 * time.Millisecond })
	r.Put(r.Pulsar(3, 1), r.Kafka(2, 1), r.Pulsar(0, 2))
	var kinds []wire.Type
	for kind := range wire.MaxType + 1 {
		if kind.FromClient() && kind != wire.TypeConnect {
			kinds = append(kinds, kind)
		}
	}
	kinds = append(kinds, slices.Repeat([]wire.Type{wire.TypeSubscribe, wire.TypeProducer, wire.TypeSend, wire.TypeAck, wire.TypeFlow}, 5)...)
	for seed := range uint64(10) {
		rng, p := rand.New(rand.NewPCG(seed, 0)), r.connect([]string{javaClient, goClient, cppClient}[seed%3])
		for range 100 {
			for range 10 {
				cmd := wire.New(kinds[rng.IntN(len(kinds))])
				if r.scramble(rng, "", reflect.ValueOf(cmd).Elem()); cmd.Type() != wire.TypePing {
					p.write(frame(cmd, batch(rng.Int64N(5), rng.IntN(3)).Bytes()))
				}
			}
			p.put(&wire.Ping{})
			for cmd := wire.Command(nil); cmd == nil || cmd.Type() != wire.TypePong; {
				var err error
				cmd, err = p.read()
				r.OK(err)
			}
		}
		r.OK(p.conn.Close())
	}
	r.Eventually("every client has left", func() bool { return r.server.acceptor.Connections() == 0 })
	_, end := r.Log().Bounds()
	p := r.producing(javaClient)
	p.send(0, message(0).Bytes())
	if got := next[wire.SendReceipt](p).MessageID.EntryID; got < int64(end) {
		t.Errorf("a message went to offset %d of a log that had %d", got, end)
	}
}
