package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"

	"sluice/compat-tests/faults/history"
)

type pulsarTransactor struct {
	run  *run
	name string
	logs []history.Log

	client    pulsar.Client
	producers map[history.Log]pulsar.Producer
	txn       pulsar.Transaction
	closing   sync.WaitGroup
	// sending lets one message at a time into the client. It numbers a message before it
	// queues it, and deduplication drops one that a higher number has overtaken.
	sending sync.Mutex
}

func (r *run) transactByPulsar(name string, logs []history.Log) {
	r.transact(name, logs, &pulsarTransactor{run: r, name: name, logs: logs})
}

// connect makes what it lacks. The client's calls may block for as long as a fault lasts.
func (p *pulsarTransactor) connect() (err error) {
	if p.client == nil {
		options := p.run.pulsarOptions(p.name)
		options.EnableTransaction = true
		if p.client, err = pulsar.NewClient(options); err != nil {
			return err
		}
	}
	if p.producers == nil {
		p.producers = map[history.Log]pulsar.Producer{}
	}
	for _, log := range p.logs {
		if p.producers[log] != nil {
			continue
		}
		// Only some batch, since the two kinds reach the log by different ways.
		producer, err := p.client.CreateProducer(pulsar.ProducerOptions{
			Topic: pulsarTopic(log), SendTimeout: -1, BackOffPolicyFunc: retryPromptly, DisableBatching: log.Partition == 0,
		})
		if err != nil {
			return err
		}
		p.producers[log] = producer
	}
	return nil
}

func (p *pulsarTransactor) begin(ctx context.Context, timeout time.Duration) (err error) {
	if err = p.connect(); err == nil {
		client := p.client
		p.txn, err = within(ctx, func() (pulsar.Transaction, error) { return client.NewTransaction(timeout) })
	}
	return err
}

func (p *pulsarTransactor) send(ctx context.Context, w *history.Write) (int64, error) {
	key, value := contentOf(w.ID)
	producer, m := p.producers[w.Log], &pulsar.ProducerMessage{Key: key, Payload: value, Properties: map[string]string{idHeader: w.ID}, Transaction: p.txn}
	id, err := within(ctx, func() (pulsar.MessageID, error) {
		var id pulsar.MessageID
		answered := make(chan error, 1)
		p.sending.Lock()
		producer.SendAsync(ctx, m, func(stored pulsar.MessageID, _ *pulsar.ProducerMessage, err error) {
			id = stored
			answered <- err
		})
		p.sending.Unlock()
		err := <-answered
		return id, err
	})
	if err != nil || id.EntryID() < 0 { // or known as a duplicate
		return history.NoOffset, err
	}
	return offsetOf(id), nil
}

func (p *pulsarTransactor) end(ctx context.Context, commit bool) error {
	end := p.txn.Abort
	if commit {
		end = p.txn.Commit
	}
	return doWithin(ctx, func() error { return end(ctx) })
}

// ending knows the command by its protobuf: the type comes first, and the id's low half is field 2.
func (p *pulsarTransactor) ending() func([]byte) bool {
	const sizeBytes, endTxn = 4, 56
	id := binary.AppendUvarint([]byte{2 << 3}, p.txn.GetTxnID().LeastSigBits)
	return func(request []byte) bool {
		return bytes.HasPrefix(request[min(sizeBytes, len(request)):], []byte{1 << 3, endTxn}) && bytes.Contains(request, id)
	}
}

// drop closes the producers, which would otherwise go on sending for the transaction.
func (p *pulsarTransactor) drop(bool) {
	for _, producer := range p.producers {
		p.closing.Go(producer.Close)
	}
	p.producers = nil
}

func (p *pulsarTransactor) close() {
	p.drop(true)
	_ = doWithin(p.run.ctx, func() error { // a failed run does not wait
		if p.closing.Wait(); p.client != nil {
			p.client.Close()
		}
		return nil
	})
}

// pipeByPulsar starts consumers of a Shared subscription that copy each input to one of
// the outputs, and acknowledge it in the same transaction. Each lasts a few seconds.
func (r *run) pipeByPulsar(subscription string, input, outputs []history.Log) {
	r.expectCopies(subscription, input)
	for i := range 2 {
		writer := r.newWriter(fmt.Sprint(subscription, "-", i+1))
		r.pipelines.start(func(ctx context.Context) {
			p := &pulsarTransactor{run: r, name: writer.name, logs: outputs}
			defer p.close()
			for sleep(ctx, 4*pace) {
				if err := p.pipe(ctx, writer, subscription, input); err != nil {
					r.logf("%s starts again: %v", p.name, err)
					p.drop(false)
				}
			}
		})
	}
}

func (p *pulsarTransactor) pipe(ctx context.Context, writer *writer, subscription string, input []history.Log) error {
	r := p.run
	if err := p.connect(); err != nil {
		return err
	}
	subscribed := r.history.Now()
	var consumer pulsar.Consumer
	client := p.client
	// If one partition fails, the client closes the others, and that can hang as any Close can.
	err := doWithin(r.ctx, func() (err error) {
		consumer, err = client.Subscribe(pulsar.ConsumerOptions{
			Topic: input[0].Topic, SubscriptionName: subscription, Type: pulsar.Shared, SubscriptionInitialPosition: pulsar.SubscriptionPositionEarliest,
			AckWithResponse: true, BackOffPolicyFunc: retryPromptly, MessageChannel: make(chan pulsar.ConsumerMessage, 20),
		})
		return err
	})
	if err != nil {
		return err
	}
	defer func() { _ = doWithin(r.ctx, func() error { consumer.Close(); return nil }) }()
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second+time.Duration(writer.rng.Int64N(int64(6*time.Second))))
	defer cancel()
	for err == nil && sleep(ctx, 4*pace) {
		var messages []pulsar.Message
		var deliveries []*history.Delivery
		taken := map[string]bool{} // after a reconnection, one may be there twice
		for range len(consumer.Chan()) {
			m := (<-consumer.Chan()).Message
			d := &history.Delivery{Log: input[m.ID().PartitionIdx()], Subscription: subscription, Record: fromPulsar(m), Subscribed: subscribed}
			r.history.With(func(h *history.History) { h.Deliveries = append(h.Deliveries, d) })
			if !taken[d.ID] {
				messages, deliveries, taken[d.ID] = append(messages, m), append(deliveries, d), true
			}
		}
		if len(messages) > 0 {
			err = p.copy(consumer, writer, messages, deliveries)
		}
	}
	return err
}

func (p *pulsarTransactor) copy(consumer pulsar.Consumer, writer *writer, messages []pulsar.Message, deliveries []*history.Delivery) error {
	r := p.run
	ctx, cancel := context.WithTimeout(r.ctx, txnTimeout)
	defer cancel()
	if err := p.begin(ctx, txnTimeout); err != nil {
		return err
	}
	txn, open := writer.newTxn(), p.txn
	var writes []*history.Write
	for i, d := range deliveries {
		writes = append(writes, writer.begin(history.Write{Log: p.logs[i%len(p.logs)], Txn: txn, Pipeline: d.Subscription, Source: d.ID}))
	}
	err := r.sendAll(ctx, p, writes)
	for i := 0; err == nil && i < len(messages); i++ {
		err = doWithin(ctx, func() error { return consumer.AckWithTxn(messages[i], open) })
	}
	if err != nil {
		return errors.Join(err, p.end(ctx, false))
	}
	if writer.rng.IntN(5) == 0 {
		return p.end(ctx, false)
	}
	if err = r.commitTxn(txn, func() error { return p.end(ctx, true) }); err == nil {
		r.history.With(func(*history.History) {
			for _, d := range deliveries {
				d.Acked = r.history.Now()
			}
		})
	}
	return err
}
