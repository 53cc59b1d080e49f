package pulsarproto

import (
	"testing"

	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/metadata"
	"sluice/pulsarproto/wire"
)

func peopleProducer() *wire.Producer {
	const avro = 4
	return &wire.Producer{Topic: orders, Schema: wire.Some(wire.Schema{
		Type: avro, SchemaData: `{"type":"record","name":"Person","fields":[{"name":"nick","type":"string"}]}`,
	})}
}

func (p *peer) sendValue(sequence uint64, value string) {
	p.Helper()
	p.send(sequence, recordtest.NewPulsar("test", int64(sequence), 1, []byte(value)).Bytes())
}

func TestEachClientIsMadeToFailASendThatDoesNotMatch(t *testing.T) {
	r := newRig(t, metadata.Policies{SchemaValidation: new(true)})
	var stored int64
	goesOn := func(p *peer) {
		p.sendValue(1, "\x06ann")
		p.receipt(1, stored)
		stored++
	}
	refused := func(client string) *peer {
		p := r.connect(client)
		ask[wire.ProducerSuccess](p, peopleProducer())
		p.sendValue(0, "\x08ann")
		return p
	}
	for client, code := range map[string]wire.Code{javaClient: wire.NotAllowedError, cppClient: wire.ChecksumError} {
		p := refused(client)
		got := next[wire.SendError](p)
		r.equal(client, got.Error, code)
		r.contains(got.Message, "nick")
		goesOn(p)
	}
	for _, client := range []string{goClient, "Pulsar-Go-v0.19.0", "Pulsar-Go-v1.0.0", "Pulsar-Go-version-unknown"} {
		p := refused(client)
		next[wire.CloseProducer](p)
		p.refused(peopleProducer(), wire.ProducerBlockedQuotaExceededException, "nick")
		ask[wire.ProducerSuccess](p, peopleProducer())
		goesOn(p)
	}
	for _, client := range []string{"Pulsar-Go-v0.18.0", "Pulsar Go 0.9.0"} {
		p := refused(client)
		next[wire.CloseProducer](p)
		r.contains(next[wire.SendError](p).Message, "nick")
		ask[wire.ProducerSuccess](p, peopleProducer())
		goesOn(p)
	}
}

func TestMessageWithNoVersionIsGivenItsProducersOnlyUnderAPolicyAndIfItFits(t *testing.T) {
	r := newRig(t, metadata.Policies{})
	p := r.connect(goClient)
	ask[wire.ProducerSuccess](p, peopleProducer())
	p.sendValue(0, "\x06ann")
	p.receipt(0, 0)
	r.Update(func(t *catalog.Topic) { t.Overrides.SchemaPrefix = new(true) })
	r.Eventually("the policy is in force", func() bool { return r.Partition().Topic().Policy.Schemas.Prefix })
	p.sendValue(1, "\x06ann")
	p.receipt(1, 1)
	p.sendValue(2, "\x08ann")
	p.receipt(2, 2)

	batches, err := r.Log().Read(t.Context(), 0, 1<<20)
	r.OK(err)
	defer batches.Release()
	var versions []int
	for _, b := range batches.List {
		_, err := record.ParsePulsar(b.Payload, record.Limits{MaxBytes: 1 << 10}, false)
		r.OK(err)
		var m record.PulsarMessage
		r.OK(m.Open(b.Payload))
		versions = append(versions, len(m.SchemaVersion))
	}
	r.equal("bytes of each version", versions, []int{0, 8, 0})
}
