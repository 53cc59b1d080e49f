package admin

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"

	"sluice/gateway/catalog"
	"sluice/gateway/client"
	"sluice/gateway/txn"
)

// maxListed bounds the partitions that one listing names.
const maxListed = 1_000_000

func (r *request) listTopics(context.Context) (any, error) {
	return r.partitionNames(func(t *catalog.Topic) bool { return t.Name.Volatile == r.volatile() })
}

func (r *request) listNamespaceTopics(context.Context) (any, error) {
	mode := cmp.Or(r.query.Get("mode"), "PERSISTENT")
	if !slices.Contains([]string{"PERSISTENT", "NON_PERSISTENT", "ALL"}, mode) {
		return nil, invalid("mode is %q and must be PERSISTENT, NON_PERSISTENT or ALL", mode)
	}
	return r.partitionNames(func(t *catalog.Topic) bool { return mode == "ALL" || t.Name.Volatile == (mode == "NON_PERSISTENT") })
}

// partitionNames lists as Pulsar does, for which each partition is a topic.
func (r *request) partitionNames(wanted func(*catalog.Topic) bool) ([]string, error) {
	ns, err := r.namespace()
	names := []string{}
	for ref := range partitionsOf(slices.DeleteFunc(r.visibleTopics(ns.Name), func(t *catalog.Topic) bool { return !wanted(t) })...) {
		if len(names) == maxListed {
			return nil, invalid("%s has more than %d partitions, which is too many to list", ns.Name, maxListed)
		}
		names = append(names, ref.Topic.Address(ref.Partition).String())
	}
	return names, err
}

func (r *request) listPartitioned(context.Context) (any, error) {
	ns, err := r.namespace()
	names := []string{}
	for _, t := range r.visibleTopics(ns.Name) {
		if !t.Unpartitioned && t.Name.Volatile == r.volatile() {
			names = append(names, t.Address(-1).String())
		}
	}
	return names, err
}

// partitionedMetadata has no partitions for what is not partitioned, a partition included.
type partitionedMetadata struct {
	Partitions int32             `json:"partitions"`
	Properties map[string]string `json:"properties,omitempty"`
}

func (s scope) metadata() partitionedMetadata {
	if !s.partitioned() {
		return partitionedMetadata{}
	}
	return partitionedMetadata{s.Partitions, s.Properties}
}

func (r *request) getPartitions(ctx context.Context) (any, error) {
	address, err := r.address()
	if err != nil {
		return nil, err
	}
	if lanes, ok := txn.Partitions(address); ok {
		return partitionedMetadata{Partitions: lanes}, nil
	}
	find := r.catalog.Resolve
	if r.flag(autoCreateParameter) {
		find = r.resolveOrCreate
	}
	s, err := r.resolve(ctx, find)
	if err != nil {
		return nil, err
	}
	return s.metadata(), nil
}

func (r *request) createTopic(ctx context.Context) (any, error) {
	var spec catalog.Spec
	if err := decode(r.body, &spec.Properties); err != nil {
		return nil, err
	}
	return nil, r.create(ctx, spec)
}

func (r *request) createPartitioned(ctx context.Context) (any, error) {
	spec, err := parsePartitioned(r.body)
	if err != nil {
		return nil, err
	}
	return nil, r.create(ctx, spec)
}

// parsePartitioned reads a number of partitions, bare or in an object with properties.
func parsePartitioned(body []byte) (spec catalog.Spec, err error) {
	var n integer
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		err = fields{"partitions": &n, "properties": &spec.Properties}.decode(body)
	} else {
		err = decode(body, &n)
	}
	spec.Partitions = int32(n)
	return spec, cmp.Or(err, within("the number of partitions", n, 1, math.MaxInt32))
}

func (r *request) create(ctx context.Context, spec catalog.Spec) error {
	address, err := r.address()
	if err != nil {
		return err
	}
	if address.Partition >= 0 {
		if _, _, err := r.catalog.Resolve(ctx, address); err == nil {
			return fmt.Errorf("%w: %s", catalog.ErrExists, address)
		}
		return invalid("%s names a partition; create or grow its topic instead", address)
	}
	spec.Name = address.Name
	_, err = r.catalog.Make(ctx, spec)
	return err
}

// growTopic also gives the new partitions the topic's subscriptions, so that what
// is written to them before consumers notice is kept and delivered.
func (r *request) growTopic(ctx context.Context) (any, error) {
	spec, err := parsePartitioned(r.body)
	if err != nil {
		return nil, err
	}
	if len(spec.Properties) > 0 {
		return nil, invalid("properties: these have a route of their own")
	}
	s, err := r.topicOfKind(ctx, true)
	if err != nil {
		return nil, err
	}
	grown, err := r.update(ctx, s, func(t *catalog.Topic) error {
		t.Partitions = spec.Partitions
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := r.client.ExtendSubscriptions(ctx, grown, s.Partitions); err != nil {
		return nil, fmt.Errorf("%s has grown, but its new partitions may lack its subscriptions; create each again, at earliest: %w", s, err)
	}
	return nil, nil
}

// update edits the topic that was resolved, and never a later one of its name.
func (r *request) update(ctx context.Context, s scope, edit func(*catalog.Topic) error) (*catalog.Topic, error) {
	return r.catalog.Update(ctx, s.Name, func(t *catalog.Topic) error {
		if t.ID != s.ID {
			return fmt.Errorf("%w: %s was deleted", catalog.ErrNotFound, s)
		}
		return edit(t)
	})
}

// topicOfKind serves the routes of which Pulsar has one for each kind of topic.
func (r *request) topicOfKind(ctx context.Context, partitioned bool) (scope, error) {
	s, err := r.topic(ctx)
	switch {
	case err != nil || s.partitioned() == partitioned:
		return s, err
	case partitioned:
		return s, refuse(http.StatusConflict, "%s is not a partitioned topic", s)
	default:
		return s, refuse(http.StatusConflict, "%s is a partitioned topic; add /partitions to the path", s)
	}
}

func (r *request) deleteUnpartitioned(ctx context.Context) (any, error) {
	return nil, r.deleteTopic(ctx, false)
}

func (r *request) deletePartitioned(ctx context.Context) (any, error) {
	return nil, r.deleteTopic(ctx, true)
}

func (r *request) deleteTopic(ctx context.Context, partitioned bool) error {
	s, err := r.topicOfKind(ctx, partitioned)
	if err == nil && !r.flag("force") {
		err = s.each(ctx, nil, r.checkUnused)
	}
	if err == nil {
		_, err = r.catalog.DeleteByID(ctx, s.ID)
	}
	if err != nil {
		return err
	}
	if err := r.gateway.Schemas().Forget(ctx, s.Name); err != nil {
		return fmt.Errorf("%s is deleted, but its schema may remain; delete that with force: %w", s, err)
	}
	return nil
}

func (r *request) checkUnused(ctx context.Context, ref client.Ref) error {
	stats, err := r.client.Stats(ctx, ref)
	consumers := 0
	for _, s := range stats.Subscriptions {
		consumers += len(s.Consumers)
	}
	if len(stats.Producers)+consumers > 0 {
		return invalid("%s is in use (producers: %d, consumers: %d); close them, or use force",
			ref.Topic.Address(ref.Partition), len(stats.Producers), consumers)
	}
	return err
}

func (r *request) getTopicProperties(ctx context.Context) (any, error) {
	s, err := r.scope(ctx)
	if err != nil {
		return nil, err
	}
	return merged(s.Properties, nil), nil
}

func (r *request) addTopicProperties(ctx context.Context) (any, error) {
	var more map[string]string
	if err := decode(r.body, &more); err != nil {
		return nil, err
	}
	return nil, r.editTopic(ctx, func(t *catalog.Topic) error {
		t.Properties = merged(t.Properties, more)
		return nil
	})
}

func (r *request) removeTopicProperty(ctx context.Context) (any, error) {
	if !r.query.Has("key") {
		return nil, invalid("the parameter key must name the property to remove")
	}
	return nil, r.editTopic(ctx, func(t *catalog.Topic) error {
		t.Properties = merged(t.Properties, nil)
		delete(t.Properties, r.query.Get("key"))
		return nil
	})
}

func (r *request) editTopic(ctx context.Context, edit func(*catalog.Topic) error) error {
	s, err := r.topic(ctx)
	if err == nil {
		_, err = r.update(ctx, s, edit)
	}
	return err
}

func (r *request) unloadTopic(ctx context.Context) (any, error) {
	return nil, r.eachPartition(ctx, nil, r.client.Unload)
}

func (r *request) truncateTopic(ctx context.Context) (any, error) {
	return nil, r.eachPartition(ctx, nil, r.client.Truncate)
}

func (r *request) eachPartition(ctx context.Context, tolerated error, visit func(context.Context, client.Ref) error) error {
	s, err := r.scope(ctx)
	if err != nil {
		return err
	}
	return s.each(ctx, tolerated, visit)
}

func (r *request) terminateTopic(ctx context.Context) (any, error) {
	last, err := r.terminate(ctx, false)
	return last[0], err
}

func (r *request) terminatePartitioned(ctx context.Context) (any, error) {
	return r.terminate(ctx, true)
}

// terminate returns each partition's last message.
func (r *request) terminate(ctx context.Context, partitioned bool) (map[int]messageID, error) {
	s, err := r.topic(ctx)
	switch {
	case err != nil:
		return nil, err
	case s.Name.Volatile:
		return nil, wrongKind("%s is non-persistent and cannot be terminated", s)
	case s.partitioned() != partitioned:
		return nil, wrongKind("%s has the other route: /terminate/partitions is for partitioned topics, and /terminate for the rest", s)
	}
	if err := r.client.Terminate(ctx, s.Topic); err != nil {
		return nil, err
	}
	ids, err := gather(ctx, s, r.lastID)
	last := make(map[int]messageID, len(ids))
	for partition, m := range ids {
		last[partition] = m.messageID
	}
	return last, err
}
