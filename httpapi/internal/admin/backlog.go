package admin

import (
	"cmp"
	"context"
	"strconv"

	"sluice/gateway/auth"
	"sluice/gateway/client"
	"sluice/gateway/subscription"
	"sluice/gateway/topic"
	"sluice/internal/id"
)

func backlogRoutes() []route {
	type r = request
	return []route{
		fresh("GET", topicPath+"/backlog", onTopic(auth.Describe), (*r).getBacklog),
		fresh("PUT", topicPath+"/backlogSize", onTopic(auth.Describe), (*r).getBacklogSize),
		fresh("GET", topicPath+"/examinemessage", onTopic(auth.Read), (*r).examine),
		fresh("GET", topicPath+"/getMessageIdByIndex", onTopic(auth.Describe), (*r).getIDByIndex),
		fresh("POST", subscriptionPath+"/analyzeBacklog", toConsume, (*r).analyzeBacklog),

		fresh("POST", namespacePath+"/unsubscribe/{subscription}", toConsumeNamespace, (*r).unsubscribeNamespace),
		fresh("POST", namespacePath+"/{bundle}/unsubscribe/{subscription}", toConsumeNamespace, (*r).unsubscribeNamespace),
		fresh("POST", namespacePath+"/{bundle}/clearBacklog", toConsumeNamespace, (*r).clearNamespaceBacklog),
		fresh("POST", namespacePath+"/{bundle}/clearBacklog/{subscription}", toConsumeNamespace, (*r).clearNamespaceBacklog),
	}
}

// getBacklog sums, as Pulsar does, the backlogs of the durable subscriptions.
func (r *request) getBacklog(ctx context.Context) (any, error) {
	s, err := r.scope(ctx)
	if err != nil {
		return nil, err
	}
	all, err := gather(ctx, s, r.client.Stats)
	var bytes, backlog int64
	for _, stats := range all {
		bytes += stats.StoredBytes
		for _, sub := range stats.Subscriptions {
			if sub.Durable {
				backlog += sub.Backlog
			}
		}
	}
	return map[string]any{"topicName": s.String(), "storageSize": bytes, "messageBacklog": backlog}, err
}

// onwards reads the partition in the path, and the position in the body, which is the earliest by default.
func (r *request) onwards(ctx context.Context) (ref client.Ref, from client.Target, err error) {
	p := earliest()
	if !absent(r.body) {
		if p, err = parsePosition(r.body); err != nil {
			return ref, from, err
		}
	}
	if ref, err = r.partition(ctx); err == nil {
		from, err = p.target(scope{ref.Topic, ref.Partition})
	}
	return ref, from, err
}

func (r *request) getBacklogSize(ctx context.Context) (any, error) {
	ref, from, err := r.onwards(ctx)
	if err != nil {
		return nil, err
	}
	return r.client.BytesFrom(ctx, ref, from)
}

func (r *request) analyzeBacklog(ctx context.Context) (any, error) {
	ref, from, err := r.onwards(ctx)
	if err != nil {
		return nil, err
	}
	t, err := r.client.Tally(ctx, ref, r.subscriptionName(), from)
	// There are no filters, so all is accepted.
	result := map[string]any{
		"entries": t.Messages, "messages": t.Records, "filterAcceptedEntries": t.Messages, "filterAcceptedMessages": t.Records, "aborted": t.More,
	}
	if t.Messages > 0 {
		result["firstMessageId"], result["lastMessageId"] = positionText(ref, t.First), positionText(ref, t.Last)
	}
	return result, err
}

// examine counts from 1, at either end of the log.
func (r *request) examine(ctx context.Context) (any, error) {
	n, err := strconv.ParseInt(cmp.Or(r.query.Get("messagePosition"), "1"), 10, 64)
	if err != nil {
		return nil, invalid("messagePosition must be a whole number")
	}
	ref, err := r.partition(ctx)
	if err = cmp.Or(err, within("messagePosition", integer(n), 1, topic.MaxExamined)); err != nil {
		return nil, err
	}
	var m client.Message
	switch end := r.query.Get("initialPosition"); end {
	case "earliest":
		m, err = r.client.Peek(ctx, ref, "", n-1)
	case "latest", "":
		m, err = r.client.PeekBack(ctx, ref, n-1)
	default:
		err = invalid("initialPosition is %.64q and must be earliest or latest", end)
	}
	if err != nil {
		return nil, err
	}
	return describe(ref, m)
}

// getIDByIndex names the message that holds a record. Pulsar's index is the offset.
func (r *request) getIDByIndex(ctx context.Context) (any, error) {
	index, err := strconv.ParseUint(r.query.Get("index"), 10, 63)
	if err != nil {
		return nil, invalid("index must be a whole number of at least 0")
	}
	ref, err := r.partition(ctx)
	if err != nil {
		return nil, err
	}
	m, err := r.client.Read(ctx, ref, id.Offset(index))
	return idOf(ref, m.Offset), err
}

// unsubscribeNamespace deletes a subscription from each topic that has it.
func (r *request) unsubscribeNamespace(ctx context.Context) (any, error) {
	// Otherwise a refusal by one partition would come after others had lost their cursors.
	if err := r.eachInNamespace(ctx, r.checkNoConsumers); err != nil {
		return nil, err
	}
	return nil, r.eachInNamespace(ctx, func(ctx context.Context, ref client.Ref) error {
		return ignore(r.client.DeleteSubscription(ctx, ref, r.subscriptionName(), false), subscription.ErrNotFound)
	})
}
