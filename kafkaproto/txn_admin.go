package kafkaproto

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/txn"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

// txnStates lists Kafka's names. No transaction here is ever in one of the last two.
func txnStates() []string {
	return []string{"Empty", "Ongoing", "PrepareAbort", "PrepareCommit", "CompleteAbort", "CompleteCommit", "Dead", "PrepareEpochFence"}
}

func txnState(d *txn.Description) string {
	outcome := "Abort"
	if d.Outcome == record.Commit {
		outcome = "Commit"
	}
	return [...]string{txn.Empty: "Empty", txn.Open: "Ongoing", txn.Ending: "Prepare" + outcome, txn.Ended: "Complete" + outcome}[d.Phase]
}

// describeTransactions serves DescribeTransactions, which has one version.
func (s *session) describeTransactions(ctx context.Context, req *kmsg.DescribeTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeTransactionsResponse)
	names := distinctGroups(req.TransactionalIDs)
	resp.TransactionStates = make([]kmsg.DescribeTransactionsResponseTransactionState, len(names))
	forEachGroup(len(names), func(i int) {
		answer := &resp.TransactionStates[i]
		var d txn.Description
		err := s.authorize(auth.Describe, s.txnResource(names[i]))
		if err == nil {
			d, err = s.server.txns.Describe(ctx, s.txnNamed(names[i]))
		}
		if answer.TransactionalID, answer.ErrorCode = names[i], txnErrorCode(err, true); err != nil {
			return
		}
		answer.State, answer.TimeoutMillis, answer.StartTimestamp = txnState(&d), int32(d.Timeout.Milliseconds()), -1
		answer.ProducerID, answer.ProducerEpoch, answer.Topics = int64(d.Producer.ID), d.Producer.Epoch, s.txnTopics(d.Logs)
		if !d.Began.IsZero() {
			answer.StartTimestamp = d.Began.UnixMilli()
		}
	})
	return resp
}

func (s *session) txnTopics(logs []id.Log) (topics []kmsg.DescribeTransactionsResponseTransactionStateTopic) {
	partitions := map[string][]int32{}
	for _, log := range logs {
		if t := s.server.gateway.Catalog().ByID(log.Topic); s.sees(t) && s.allows(auth.Describe, auth.Topic(t.Name)) {
			partitions[t.Name.Name] = append(partitions[t.Name.Name], log.Partition)
		}
	}
	for name, indexes := range partitions {
		slices.Sort(indexes)
		topics = append(topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: name, Partitions: indexes})
	}
	slices.SortFunc(topics, func(a, b kmsg.DescribeTransactionsResponseTransactionStateTopic) int {
		return cmp.Compare(a.Topic, b.Topic)
	})
	return topics
}

// listTransactions serves ListTransactions. Version 1 filters by age, and 2 by a pattern.
func (s *session) listTransactions(ctx context.Context, req *kmsg.ListTransactionsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListTransactionsResponse)
	matches := func(string) bool { return true }
	if p := req.TransactionalIDPattern; p != nil && *p != "" {
		var err error
		if matches, err = group.Matcher(*p); err != nil {
			resp.ErrorCode = kerr.InvalidRegularExpression.Code
			return resp
		}
	}
	list, err := s.server.txns.List(ctx, s.namespace)
	if err != nil {
		resp.ErrorCode = kerr.CoordinatorLoadInProgress.Code
		return resp
	}
	states := distinctGroups(req.StateFilters)
	resp.UnknownStateFilters = slices.DeleteFunc(slices.Clone(states), func(state string) bool { return slices.Contains(txnStates(), state) })
	slices.Sort(states)
	slices.Sort(req.ProducerIDFilters)
	for i := range list {
		d := &list[i]
		if !s.allows(auth.Describe, s.txnResource(d.Name.ID)) {
			continue
		}
		old := req.Version < 1 || req.DurationFilterMillis < 0 || time.Since(d.Began).Milliseconds() > req.DurationFilterMillis
		if old && passes(states, txnState(d)) && passes(req.ProducerIDFilters, int64(d.Producer.ID)) && matches(d.Name.ID) {
			resp.TransactionStates = append(resp.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
				TransactionalID: d.Name.ID, ProducerID: int64(d.Producer.ID), TransactionState: txnState(d),
			})
		}
	}
	return resp
}

// passes reports whether a sorted filter is empty or has a value.
func passes[T cmp.Ordered](filter []T, value T) bool {
	_, found := slices.BinarySearch(filter, value)
	return found || len(filter) == 0
}

// describeProducers serves DescribeProducers, which has one version.
func (s *session) describeProducers(ctx context.Context, req *kmsg.DescribeProducersRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.DescribeProducersResponse)
	type query struct {
		partition
		answer *kmsg.DescribeProducersResponseTopicPartition
	}
	var queries []*query
	topics, seen := s.topics(auth.Read), map[id.Log]bool{}
	for _, t := range req.Topics {
		var topic *catalog.Topic
		err := catalog.CheckKafkaName(t.Topic) // before the right, in this API alone
		if err == nil {
			topic, err = topics.byName(ctx, t.Topic)
		}
		answers := make([]kmsg.DescribeProducersResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DescribeProducersResponseTopic{Topic: t.Topic, Partitions: answers})
		for i, index := range t.Partitions {
			q := &query{topics.open(ctx, topic, err, index), &answers[i]}
			if q.answer.Partition = index; q.err == nil {
				log := id.Log{Topic: topic.ID, Partition: index}
				if seen[log] { // four bytes would ask for all of its producers again
					q.err = refuse(kerr.InvalidRequest, "the partition is named twice")
				}
				seen[log] = true
			}
			queries = append(queries, q)
		}
	}
	parallel(queries, parallelConfirms, func(q *query) {
		if q.await(ctx, noEpoch) {
			q.fail(q.log.Confirm(ctx))
		}
		if q.answer.ErrorCode, q.answer.ErrorMessage = errorCode(q.err), errorMessage(q.err); q.err != nil {
			return
		}
		for _, p := range q.log.Producers() {
			q.answer.ActiveProducers = append(q.answer.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
				ProducerID: int64(p.ID), ProducerEpoch: int32(p.Epoch), LastSequence: int32(p.Sequence), LastTimestamp: p.LastAppend,
				CoordinatorEpoch: -1, CurrentTxnStartOffset: int64(p.TxnStart),
			})
		}
	})
	return resp
}

// writeTxnMarkers serves WriteTxnMarkers, as an operator's way to abort a transaction.
// Version 1 is the only one that a client sends.
func (s *session) writeTxnMarkers(ctx context.Context, req *kmsg.WriteTxnMarkersRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resp := req.ResponseKind().(*kmsg.WriteTxnMarkersResponse)
	topics := s.topics(authorized)
	if !s.allows(auth.ClusterAction, s.clusterResource()) {
		topics.unless(s.authorize(auth.Alter, s.clusterResource()))
	}
	for _, m := range req.Markers {
		marker := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, t := range m.Topics {
			topic, err := topics.byName(ctx, t.Topic)
			answers := make([]kmsg.WriteTxnMarkersResponseMarkerTopicPartition, len(t.Partitions))
			for i, index := range t.Partitions {
				p := topics.open(ctx, topic, err, index)
				if p.await(ctx, noEpoch) {
					p.fail(s.abortTxn(ctx, &p, &m))
					s.audit(kmsg.WriteTxnMarkers, p.err, "topic", t.Topic, "partition", index, "producer", m.ProducerID)
				}
				answers[i].Partition, answers[i].ErrorCode = index, errorCode(p.err)
			}
			marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic, Partitions: answers})
		}
		resp.Markers = append(resp.Markers, marker)
	}
	return resp
}

func (s *session) abortTxn(ctx context.Context, p *partition, m *kmsg.WriteTxnMarkersRequestMarker) error {
	if m.Committed {
		return kerr.InvalidRequest // one partition's commit would tear the transaction
	}
	for _, open := range p.log.OpenTxns() {
		switch {
		case !open.Producer.Idempotent || int64(open.Producer.ID) != m.ProducerID:
		case m.ProducerEpoch < open.Producer.Epoch:
			return kerr.InvalidProducerEpoch
		default:
			err := s.server.txns.Abort(ctx, p.log, open.ID)
			if refusal := txnRefusal(err); refusal != nil {
				return refusal
			}
			return err
		}
	}
	return p.log.Confirm(ctx)
}
