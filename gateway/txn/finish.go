package txn

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/catalog"
	"sluice/gateway/offsets"
	"sluice/gateway/record"
	"sluice/gateway/table"
	"sluice/internal/id"
)

const (
	// concurrentTells bounds the participants of one transaction that are told at a time.
	concurrentTells = 64
	// complaintPause is how seldom a participant that cannot be told is reported.
	complaintPause = time.Minute
)

// finish tells the participants the outcome once that is stored, for as long as it takes.
func (s *shard) finish(e *entry, ending state, participants []Participant, stored *table.Write) {
	if stored != nil && stored.Wait(s.ctx) != nil {
		return
	}
	marker := record.Marker{Txn: ending.Txn, Outcome: ending.Outcome, ProducerEpoch: ending.MarkerEpoch, CoordinatorEpoch: s.table.Epoch()}
	var all errgroup.Group
	all.SetLimit(concurrentTells)
	for _, p := range participants {
		all.Go(func() error { return s.keepTelling(p, marker) })
	}
	if all.Wait() != nil {
		return
	}
	// Nothing waits for this write: without it, the next owner tells them again.
	ended := func() error {
		next := e.state
		next.Phase = Ended
		_, err := s.store(e, next, nil)
		return err
	}
	for s.locked(ended) != nil && s.pause(retryPause) {
	}
}

func (s *shard) keepTelling(p Participant, marker record.Marker) error {
	for complained := time.Now(); ; {
		err := s.tell(s.ctx, p, marker)
		if err == nil || !s.pause(retryPause) {
			return err
		}
		if time.Since(complained) >= complaintPause {
			complained = time.Now()
			s.logger.Warn("cannot tell a participant how a transaction ended, so its readers are held back",
				"transaction", marker.Txn, "log", p.log, "name", p.name, "error", err)
		}
	}
}

// tell has a participant's owner apply an outcome.
func (c *Coordinator) tell(ctx context.Context, p Participant, marker record.Marker) error {
	slot := c.gateway.Slots().OfKey(p.namespace, p.name)
	if p.kind != groupKind {
		t, err := c.topicOf(ctx, p.log)
		if t == nil {
			return err
		}
		slot = c.gateway.Slots().OfPartition(t.Name, p.log.Partition)
	}
	_, err := forward(ctx, c, slot, methodApply, applyRequest{Participant: p, Marker: marker}, c.apply)
	return err
}

// topicOf returns a log's topic, or nil if there is nothing there to tell.
func (c *Coordinator) topicOf(ctx context.Context, log id.Log) (*catalog.Topic, error) {
	topics := c.gateway.Catalog()
	if t := topics.ByID(log.Topic); t == nil || log.Partition >= t.Partitions {
		if err := topics.Sync(ctx); err != nil {
			return nil, err
		}
	}
	if t := topics.ByID(log.Topic); t != nil && !t.Name.Volatile && log.Partition >= 0 && log.Partition < t.Partitions {
		return t, nil
	}
	return nil, nil
}

type applyRequest struct {
	Participant Participant   `json:"participant"`
	Marker      record.Marker `json:"marker"`
}

// apply makes an outcome durable in a participant that this gateway owns.
func (c *Coordinator) apply(ctx context.Context, req applyRequest) (none struct{}, err error) {
	p, marker := req.Participant, req.Marker
	if marker.Outcome != record.Commit && marker.Outcome != record.Abort {
		return none, fmt.Errorf("%w: there is no outcome %d", ErrInvalid, marker.Outcome)
	}
	c.gate.cancel(p, marker.Txn)
	if p.kind == groupKind {
		t, err := c.gateway.Table(ctx, c.gateway.Slots().OfKey(p.namespace, p.name))
		if err != nil {
			return none, err
		}
		group := offsets.Group{Namespace: p.namespace, Name: p.name}
		return none, offsets.New(t, c.gateway.Catalog()).EndTxn(ctx, group, marker.Txn, marker.Outcome == record.Commit)
	}
	t, err := c.topicOf(ctx, p.log)
	if t == nil {
		return none, err
	}
	if p.kind == subscriptionKind {
		partition, err := c.gateway.Partition(ctx, t, p.log.Partition)
		if err != nil {
			return none, err
		}
		return none, partition.Subscriptions().EndTxn(ctx, p.name, marker.Txn, marker.Outcome == record.Commit)
	}
	log, err := c.gateway.Log(t, p.log.Partition)
	if err == nil {
		err = log.Ready(ctx)
	}
	if err != nil {
		return none, err
	}
	return none, log.EndTxn(ctx, marker)
}
